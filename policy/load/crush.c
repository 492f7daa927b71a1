#include "policy/load/crush.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/json/json.h"
#include "policy/load/endpoint.h"

#define SETTINGS_LIMIT ((size_t)1 << 20)
#define VARIABLE_NAME_SIZE 128

/* Only these two files count. A repository can supply any other, and every preset protects these:
 * the first outright, the second by a judge that lets no address or variable change. */
static const struct settings_place {
    const char *own_variable;
    const char *xdg_variable;
    const char *in_home;
} settings_places[] = {
    {"CRUSH_GLOBAL_CONFIG", "XDG_CONFIG_HOME", ".config"},
    {"CRUSH_GLOBAL_DATA", "XDG_DATA_HOME", ".local/share"},
};

static const struct server_kind {
    const char *section;
    const char *off_key;
    const char *url_key;
    const char *expanded_keys[6]; /* where Crush puts in variables' values */
} server_kinds[] = {
    {"providers", "disable", "base_url", {"base_url", "api_key", "extra_headers"}},
    {"mcp", "disabled", "url", {"url", "headers", "env", "command", "args"}},
};

int crush_protect_parents(struct loader *loader)
{
    static const char *const names[] = {"crush.json", ".crush.json", "crushrc", ".crushrc"};
    const struct places *places = loader->places;
    AUTO_FREE char *directory = must_copy(places->project ? places->project : places->cwd);
    int result = 0;
    while (directory[1] && result == 0) {
        path_to_parent(directory);
        for (size_t i = 0; i < ARRAY_LENGTH(names) && result == 0; i++) {
            AUTO_FREE char *path = must_format("%s/%s", directory[1] ? directory : "", names[i]);
            result = loader_add_path(loader, POLICY_WRITE, RULE_DENY, JUDGE_NONE, path);
        }
    }
    return result;
}

/* Crush keeps its sessions in the nearest .crush short of home, and cannot start without them. */
static int allow_state_above(struct loader *loader)
{
    const struct places *places = loader->places;
    AUTO_FREE char *directory = must_copy(places->cwd);
    for (; !path_is_within(places->home, directory); path_to_parent(directory)) {
        AUTO_FREE char *state = must_format("%s/.crush", directory);
        AUTO_FREE char *resolved = realpath(state, NULL);
        if (!resolved)
            continue;
        if (path_is_within(directory, places->project) || strcmp(resolved, state) != 0)
            return 0;
        AUTO_FREE char *settings = must_format("%s/crush.json", state);
        const int result = loader_add_path(loader, POLICY_WRITE, 0, JUDGE_NONE, state);
        return result < 0 ? result
                          : loader_add_path(loader, POLICY_WRITE, RULE_DENY, JUDGE_NONE, settings);
    }
    return 0;
}

/* Reads the name in the $NAME or ${NAME...} at `dollar`, and returns what follows the name. */
static const char *take_name(const char *dollar, char name[VARIABLE_NAME_SIZE])
{
    const char *at = dollar + 1 + (dollar[1] == '{');
    size_t length = 0;
    while ((isalnum((unsigned char)*at) || *at == '_') && length + 1 < VARIABLE_NAME_SIZE)
        name[length++] = *at++;
    name[length] = '\0';
    return at;
}

/* Also those inside a `$(...)`, which is searched as text and never run. */
static int allow_variables(struct loader *loader, const cJSON *value)
{
    int result = 0;
    const char *at = cJSON_GetStringValue(value);
    while (at && result == 0 && (at = strchr(at, '$'))) {
        char name[VARIABLE_NAME_SIZE];
        at = take_name(at, name);
        if (*name)
            result = loader_add_rule(loader, POLICY_ENV, 0, JUDGE_NONE, name);
    }
    for (const cJSON *item = value ? value->child : NULL; item && result == 0; item = item->next)
        result = allow_variables(loader, item);
    return result;
}

/* Puts in the values of $NAME and ${NAME}. Any other `$` stays, and is no part of a valid host. */
static void expand_variables(const char *source, struct text *out)
{
    while (*source) {
        char name[VARIABLE_NAME_SIZE] = "";
        const char *end = *source == '$' ? take_name(source, name) : source;
        if (*name && (source[1] != '{' || *end++ == '}')) {
            const char *value = getenv(name);
            text_add(out, value ? value : "");
            source = end;
        } else {
            text_add_bytes(out, source++, 1);
        }
    }
}

static int allow_server(struct loader *loader, const struct server_kind *kind, const cJSON *server)
{
    if (cJSON_IsTrue(cJSON_GetObjectItem(server, kind->off_key)))
        return 0;
    int result = 0;
    for (const char *const *key = kind->expanded_keys; *key && result == 0; key++)
        result = allow_variables(loader, cJSON_GetObjectItem(server, *key));
    const char *url = cJSON_GetStringValue(cJSON_GetObjectItem(server, kind->url_key));
    char buffer[POLICY_MAX_RULE_LENGTH];
    struct text expanded = TEXT_IN(buffer);
    expand_variables(url ? url : "", &expanded);
    if (result < 0 || expanded.length == 0)
        return result;
    AUTO_FREE char *source =
        must_format("%s: %s.%s.%s", loader->origin, kind->section, server->string, kind->url_key);
    return loader_add_endpoint(loader, buffer, source);
}

static int allow_servers(struct loader *loader, const cJSON *settings)
{
    int result = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(server_kinds); i++) {
        const cJSON *section = cJSON_GetObjectItem(settings, server_kinds[i].section);
        const cJSON *server = cJSON_IsObject(section) ? section->child : NULL;
        for (; server && result == 0; server = server->next)
            result = allow_server(loader, &server_kinds[i], server);
    }
    return result;
}

/* Whether the base preset opens `path` to sandboxes: the project, /tmp or a cache. */
static bool is_commonly_writable(const struct loader *loader, const char *path)
{
    const struct places *places = loader->places;
    const bool in_home = path_is_within(path, places->home);
    if ((places->project && path_is_within(path, places->project)) ||
        (!in_home && path_is_within(path, "/tmp")))
        return true;
    const struct rule_list *rules = &loader->policy->rules;
    for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
        if (rule->op == POLICY_WRITE && rule->layer < loader->layer &&
            !(rule->flags & (RULE_DENY | RULE_EXCEPT)) && path_is_within(path, rule->base) &&
            (!in_home || path_is_within(rule->base, places->home)))
            return true;
    }
    return false;
}

/* A sandbox that ran without the variable that moved this file had no reason to protect it. */
static bool is_exposed(struct loader *loader, const char *path)
{
    struct resolution resolved;
    if (*path != '/')
        return true;
    bool exposed = resolve_rule_path(&loader->resolver, path, &resolved) < 0 ||
                   is_commonly_writable(loader, resolved.path);
    for (size_t i = 0; i < resolved.links.count; i++)
        exposed |= is_commonly_writable(loader, resolved.links.items[i]);
    strings_done(&resolved.links);
    return exposed;
}

static int add_settings(struct loader *loader, const struct settings_place *place)
{
    const char *own = getenv(place->own_variable);
    const char *xdg = getenv(place->xdg_variable);
    AUTO_FREE char *usual =
        must_format("%s/%s/crush/crush.json", loader->places->home, place->in_home);
    AUTO_FREE char *path = own && *own   ? must_format("%s/crush.json", own)
                           : xdg && *xdg ? must_format("%s/crush/crush.json", xdg)
                                         : must_copy(usual);
    CLEANUP(bytes_done) struct bytes content = {0};
    const int status = read_file_at(AT_FDCWD, path, SETTINGS_LIMIT, &content);
    if (status == -ENOENT || (status == 0 && content.length == 0))
        return 0;

    CLEANUP(json_done) cJSON *settings = NULL;
    struct json_error error;
    const char *problem = NULL;
    if (status < 0)
        problem = strerror(-status);
    else if (strcmp(path, usual) != 0 && is_exposed(loader, path))
        problem = "it lies where a sandbox or a repository could have written it";
    else if (json_parse(content.data, content.length, &settings, &error) < 0)
        problem = error.message;
    AUTO_FREE char *name = loader_shorten(loader, path);
    if (problem) {
        loader_notice(loader, "not allowing the providers in %s: %s", name, problem);
        return 0;
    }
    const char *origin = loader->origin;
    loader->origin = name;
    const int result = allow_servers(loader, settings);
    loader->origin = origin;
    return result;
}

int crush_add_configured(struct loader *loader)
{
    /* Go calls the kernel directly, and a denied read in one of Crush's tools ends its run. */
    loader->policy->watch_reads = true;
    int result = loader->places->project ? allow_state_above(loader) : 0;
    for (size_t i = 0; i < ARRAY_LENGTH(settings_places) && result == 0; i++)
        result = add_settings(loader, &settings_places[i]);
    return result;
}
