#include "tools/learn/lesson.h"

#include "policy/base/cleanup.h"

#define NEW_POLICY \
    "// Learned by agentguard. Read it before you rely on it.\n{\n  \"version\": 1\n}\n"
#define WITHHELD_PREFIX "// Not granted: "
#define NBSP "\xc2\xa0"

/* The scanning below relies on json_parse() having accepted the text. */

static const char *skip_space(const char *at)
{
    for (;;) {
        at += strspn(at, " \t\r\n");
        if (strncmp(at, NBSP, 2) == 0)
            at += 2;
        else if (strncmp(at, "//", 2) == 0)
            at += strcspn(at, "\r\n");
        else if (strncmp(at, "/*", 2) == 0)
            at = strstr(at + 2, "*/") + 2;
        else
            return at;
    }
}

/* A string, or else one character. */
static const char *skip_token(const char *at)
{
    if (*at++ != '"')
        return at;
    while (*at != '"')
        at += *at == '\\' ? 2 : 1;
    return at + 1;
}

/* What a scan of an object or array finds. */
struct container {
    const char *closer;
    const char *after_last_token;
    const char *member; /* the value of the one asked for */
};

static struct container scan_container(const char *opener, int member_index)
{
    struct container found = {.after_last_token = opener + 1, .member = opener};
    int depth = 0;
    for (;;) {
        const char *at = skip_space(found.after_last_token);
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        if (depth < 0) {
            found.closer = at;
            return found;
        }
        found.after_last_token = skip_token(at);
        if (*at == ':' && depth == 0 && member_index-- == 0)
            found.member = skip_space(at + 1);
    }
}

/* Moves `item` and `opener` down to the member called `key`, if there is one. */
static bool descend(const cJSON **item, const char **opener, const char *key)
{
    int index = 0;
    for (const cJSON *member = (*item)->child; member; member = member->next, index++) {
        if (strcmp(member->string, key) == 0) {
            *opener = scan_container(*opener, index).member;
            *item = member;
            return true;
        }
    }
    return false;
}

static void add_lines(struct buffer *out, const char *lines, const char *newline)
{
    for (; *lines; lines++)
        buffer_add(out, *lines == '\n' ? newline : (char[]){*lines, '\0'});
}

static const char *newline_of(const struct buffer *text)
{
    return strstr(text->data, "\r\n") ? "\r\n" : "\n";
}

/* Makes `lines`, each of which starts with a newline, the last entry of a container. */
static void append_entry(struct buffer *text, const char *opener, const char *lines, int indent)
{
    const struct container container = scan_container(opener, -1);
    const char *end = container.closer;
    while (strchr(" \t\r\n", end[-1]))
        end--;
    struct buffer out = {0};
    buffer_add_bytes(&out, text->data, (size_t)(container.after_last_token - text->data));
    buffer_add(&out, strchr("[{,", container.after_last_token[-1]) ? "" : ",");
    buffer_add_bytes(&out, container.after_last_token, (size_t)(end - container.after_last_token));
    add_lines(&out, lines, newline_of(text));
    if (memchr(end, '\n', (size_t)(container.closer - end)))
        buffer_add(&out, end);
    else
        buffer_add_format(&out, "%s%*s%s", newline_of(text), indent, "", container.closer);
    buffer_done(text);
    *text = out;
}

static bool has_string(const cJSON *list, const char *string)
{
    return ANY(EACH_CHILD(item, list),
               cJSON_IsString(item) && strcmp(item->valuestring, string) == 0);
}

struct list_name {
    enum policy_op op;
    bool deny;
    const char *section;
    const char *key;
};

/* The lines for the rules that `existing` (which may be NULL) lacks. */
static void format_rules(const struct lesson *lesson, const struct list_name *list,
                         const cJSON *existing, struct buffer *lines, struct strings *changes)
{
    const char *comment = NULL;
    for (size_t i = 0; i < lesson->rule_count; i++) {
        const struct learned_rule *rule = &lesson->rules[i];
        if (rule->op != list->op || rule->deny != list->deny || has_string(existing, rule->text))
            continue;
        if (comment)
            buffer_add_format(lines, ", // %s", comment);
        comment = rule->comment;
        buffer_add(lines, "\n    ");
        buffer_add_json(lines, rule->text);
        strings_add_format(changes, "+ %s.%s %s  (%s)", list->section, list->key, rule->text,
                           rule->comment);
    }
    if (comment)
        buffer_add_format(lines, " // %s", comment);
}

static int parse_object(const struct buffer *text, cJSON **root)
{
    struct json_error error;
    return json_parse(text->data, text->length, root, &error) == 0 && cJSON_IsObject(*root)
               ? 0
               : -EINVAL;
}

static int merge_list(struct buffer *text, const struct lesson *lesson,
                      const struct list_name *list, struct strings *changes)
{
    CLEANUP(json_done) cJSON *root = NULL;
    if (parse_object(text, &root) < 0)
        return -EINVAL;
    const cJSON *item = root;
    const char *opener = skip_space(text->data);
    const bool has_section = descend(&item, &opener, list->section);
    if (!cJSON_IsObject(item))
        return -EINVAL;
    const bool has_list = has_section && descend(&item, &opener, list->key);
    if (has_list && !cJSON_IsArray(item))
        return -EINVAL;

    CLEANUP(buffer_done) struct buffer rules = {0};
    format_rules(lesson, list, has_list ? item : NULL, &rules, changes);
    if (rules.length == 0)
        return 0;
    AUTO_FREE char *entry =
        has_list ? must_copy(rules.data)
        : has_section
            ? must_format("\n  \"%s\": [%s\n  ]", list->key, rules.data)
            : must_format("\n  \"%s\": { \"%s\": [%s\n  ] }", list->section, list->key, rules.data);
    append_entry(text, opener, entry, has_section ? 2 : 0);
    return 0;
}

static int merge_preset(struct buffer *text, const char *preset, struct strings *changes)
{
    CLEANUP(json_done) cJSON *root = NULL;
    if (parse_object(text, &root) < 0)
        return -EINVAL;
    if (!preset || cJSON_GetObjectItemCaseSensitive(root, "preset"))
        return 0;
    AUTO_FREE char *entry = must_format("\n  \"preset\": \"%s\"", preset);

    append_entry(text, skip_space(text->data), entry, 0);
    strings_add_format(changes, "+ preset %s", preset);
    return 0;
}

static void add_last_line(struct buffer *text, const char *prefix, const char *line)
{
    buffer_add_format(text, "%s%s%s%s",
                      text->data[text->length - 1] == '\n' ? "" : newline_of(text), prefix, line,
                      newline_of(text));
}

static void merge_withheld(struct buffer *text, const struct lesson *lesson)
{
    bool added = false;
    for (size_t i = 0; i < lesson->withheld.count; i++) {
        if (strstr(text->data, lesson->withheld.items[i]))
            continue;
        add_last_line(text, WITHHELD_PREFIX, lesson->withheld.items[i]);
        added = true;
    }
    AUTO_FREE char *rest = must_format("%zu more; see the report", lesson->withheld_unlisted);
    if (added && lesson->withheld_unlisted)
        add_last_line(text, WITHHELD_PREFIX, rest);
}

static int start_text(const struct bytes *old, struct buffer *text)
{
    CLEANUP(bytes_done) struct bytes decoded = {0};
    CLEANUP(json_done) cJSON *root = NULL;
    struct json_error error;
    if (decode_text(old->data ? old->data : "", old->length, &decoded) < 0)
        return -EINVAL;
    buffer_add_bytes(text, decoded.data, decoded.length);
    /* decode_text() must find nothing more to do, or json_parse() would see other text. */
    if (strlen(text->data) != text->length || strncmp(text->data, "\xef\xbb\xbf", 3) == 0 ||
        (unsigned char)text->data[0] >= 0xfe)
        return -EINVAL;
    if (json_parse(text->data, text->length, &root, &error) == -ENODATA)
        buffer_add_format(text, "%s%s", text->length ? "\n" : "", NEW_POLICY);
    return 0;
}

int merge_lesson(const struct bytes *old, const struct lesson *lesson, const char *preset,
                 struct buffer *merged, struct strings *changes)
{
    static const struct list_name lists[] = {
        {POLICY_READ, false, "read", "allow"},   {POLICY_READ, true, "read", "deny"},
        {POLICY_WRITE, false, "write", "allow"}, {POLICY_NET, false, "net", "allow"},
        {POLICY_LISTEN, false, "net", "listen"},
    };
    int result = start_text(old, merged) ?: merge_preset(merged, preset, changes);
    for (size_t i = 0; i < ARRAY_LENGTH(lists) && result == 0; i++)
        result = merge_list(merged, lesson, &lists[i], changes);
    if (result < 0)
        return result;
    merge_withheld(merged, lesson);
    CLEANUP(json_done) cJSON *root = NULL;
    return parse_object(merged, &root);
}
