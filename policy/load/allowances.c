#include "policy/load/allowances.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/load/sources.h"

static char *heading(const struct places *places)
{
    AUTO_FREE char *project = must_copy_printable(places->project);
    return must_format("// Added by `agentguard allow` for %s\n", project);
}

/* In valid text, a slash outside a string starts a comment. */
static bool has_comments(const struct bytes *content, const char *own_heading)
{
    const size_t skipped = strlen(own_heading);
    const char *at = content->data + (strncmp(content->data, own_heading, skipped) ? 0 : skipped);
    for (bool quoted = false; at < content->data + content->length; at++) {
        if (*at == '/' && !quoted)
            return true;
        quoted ^= *at == '"';
        at += *at == '\\';
    }
    return false;
}

static void remove_string(cJSON *list, const char *string)
{
    for (cJSON *item = list ? list->child : NULL; item; item = item->next) {
        if (cJSON_IsString(item) && strcmp(item->valuestring, string) == 0) {
            cJSON_Delete(cJSON_DetachItemViaPointer(list, item));
            return;
        }
    }
}

static bool insert(cJSON *root, enum policy_op op, const char *rule)
{
    const char *section_key =
        is_git_op(op) ? "git" : policy_op_name(op == POLICY_LISTEN ? POLICY_NET : op);
    const char *list_key = op == POLICY_LISTEN || is_git_op(op) ? policy_op_name(op) : "allow";
    cJSON *section = cJSON_GetObjectItemCaseSensitive(root, section_key);
    section = section ? section : cJSON_AddObjectToObject(root, section_key);
    if (op == POLICY_SIGN) {
        cJSON_DeleteItemFromObjectCaseSensitive(section, list_key);
        return cJSON_IsObject(section) && cJSON_AddTrueToObject(section, list_key);
    }
    cJSON *list = cJSON_GetObjectItemCaseSensitive(section, list_key);
    list = list ? list : cJSON_AddArrayToObject(section, list_key);
    remove_string(list, rule);
    if (op != POLICY_LISTEN)
        remove_string(cJSON_GetObjectItemCaseSensitive(section, "deny"), rule);
    return cJSON_IsArray(list) && cJSON_AddItemToArray(list, cJSON_CreateString(rule));
}

static int rewrite(const struct places *places, const char *path, enum policy_op op,
                   const char *rule, char **backup)
{
    CLEANUP(bytes_done) struct bytes content = {0};
    CLEANUP(json_done) cJSON *root = NULL;
    struct json_error error;
    int result = read_file_at(AT_FDCWD, path, POLICY_MAX_BYTES, &content);
    if (result == 0)
        result = json_parse(content.data, content.length, &root, &error);
    else if (result == -ENOENT)
        result = json_parse("{}", 2, &root, &error);
    if (result < 0)
        return result;
    AUTO_FREE char *body = insert(root, op, rule) ? cJSON_Print(root) : NULL;
    if (!body)
        return -EINVAL;

    AUTO_FREE char *top = heading(places);
    if (content.data && has_comments(&content, top)) {
        char digest[SHA256_HEX_SIZE];
        sha256_hex(content.data, content.length, digest);
        *backup = must_format("%s.%.8s.bak", path, digest);
        RETURN_IF_ERROR(replace_file_at(AT_FDCWD, *backup, content.data, content.length, 0600));
    }
    AUTO_FREE char *text = must_format("%s%s\n", top, body);
    return replace_file_at(AT_FDCWD, path, text, strlen(text), 0600);
}

int allowances_add(const struct places *places, enum policy_op op, const char *rule, char **backup)
{
    AUTO_FREE char *directory = must_copy_parent(places->allowances);
    RETURN_IF_ERROR(make_directories(directory));
    /* Two at once would each drop the other's rule. */
    AUTO_CLOSE const int lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return -errno;
    AUTO_FREE char *resolved = realpath(places->allowances, NULL); /* It may be a dotfile's link. */
    return rewrite(places, resolved ? resolved : places->allowances, op, rule, backup);
}
