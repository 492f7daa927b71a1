#include "tests/unit/seatbelt_model.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/memory.h"

#define LONGEST_STRING 1022

const char *model_vnode_type = "REGULAR-FILE";

/* A word or string if it has `text`, or else a list. */
struct model {
    char *text;
    regex_t *regex;
    struct model *first;
    struct model *next;
};

static char *parse_string(const char **cursor)
{
    size_t length = 0;
    const char *end = ++*cursor;
    for (; *end && *end != '"'; end++)
        end += end[0] == '\\' && end[1];
    char *text = must_allocate((size_t)(end - *cursor) + 1);
    for (; *cursor < end; ++*cursor) {
        *cursor += **cursor == '\\' && (*cursor)[1];
        text[length++] = **cursor;
    }
    *cursor += *end == '"';
    return text;
}

static bool is_call(const struct model *node, const char *name)
{
    return node->first && node->first->text && strcmp(node->first->text, name) == 0;
}

static void skip_blanks(const char **cursor)
{
    while (*(*cursor += strspn(*cursor, " \n")) == ';')
        *cursor += strcspn(*cursor, "\n");
}

/* Reads items up to `closer`. */
static bool parse_list(const char **cursor, char closer, struct model *list)
{
    struct model **slot = &list->first;
    for (skip_blanks(cursor); **cursor != closer; skip_blanks(cursor)) {
        if (**cursor == '\0' || **cursor == ')')
            return false;
        struct model *item = *slot = must_allocate(sizeof(*item));
        slot = &item->next;
        if (**cursor == '"') {
            if (strlen(item->text = parse_string(cursor)) > LONGEST_STRING)
                return false;
        } else if (**cursor != '(') {
            const size_t length = strcspn(*cursor, " \n()\"");
            item->text = must_format("%.*s", (int)length, *cursor);
            *cursor += length;
        } else if (++*cursor, !parse_list(cursor, ')', item)) {
            return false;
        }
    }
    *cursor += closer != '\0';
    if (!is_call(list, "regex"))
        return true;
    regex_t regex;
    if (!list->first->next || regcomp(&regex, list->first->next->text, REG_EXTENDED | REG_NOSUB))
        return false;
    list->regex = memcpy(must_allocate(sizeof(regex)), &regex, sizeof(regex));
    return true;
}

struct model *model_parse(const char *profile)
{
    struct model *model = must_allocate(sizeof(*model));
    if (parse_list(&profile, '\0', model))
        return model;
    model_free(model);
    return NULL;
}

void model_free(struct model *model)
{
    while (model) {
        struct model *next = model->next;
        model_free(model->first);
        if (model->regex)
            regfree(model->regex);
        free(model->regex);
        free(model->text);
        free(model);
        model = next;
    }
}

static bool address_matches(const char *pattern, const char *subject)
{
    const char *port = strchr(subject, ':');
    const char *wanted = strchr(pattern, ':');
    return subject[0] != '/' && port && wanted && (pattern[0] == '*' || pattern[0] == subject[0]) &&
           (wanted[1] == '*' || strcmp(wanted, port) == 0);
}

static bool filter_matches(const struct model *filter, const char *subject)
{
    const struct model *argument = filter->first->next;
    if (filter->regex)
        return regexec(filter->regex, subject, 0, NULL, 0) == 0;
    if (is_call(filter, "literal"))
        return strcmp(argument->text, subject) == 0;
    if (is_call(filter, "subpath")) {
        const size_t length = strcmp(argument->text, "/") == 0 ? 0 : strlen(argument->text);
        return strncmp(argument->text, subject, length) == 0 &&
               (subject[length] == '/' || subject[length] == '\0');
    }
    if (is_call(filter, "remote") || is_call(filter, "local"))
        return address_matches(argument->next->text, subject);
    if (is_call(filter, "require-not"))
        return !filter_matches(argument, subject);
    if (is_call(filter, "vnode-type"))
        return strcmp(argument->text, model_vnode_type) == 0;
    const bool any = is_call(filter, "require-any");
    if (!any && !is_call(filter, "require-all"))
        return false;
    for (; argument; argument = argument->next) {
        if (filter_matches(argument, subject) == any)
            return any;
    }
    return !any;
}

static bool names_operation(const char *name, const char *operation)
{
    return strcmp(name, "default") == 0 || strcmp(name, operation) == 0 ||
           (strchr(name, '*') && strncmp(name, operation, strlen(name) - 1) == 0);
}

static bool rule_matches(const struct model *rule, const char *operation, const char *subject)
{
    bool named = false;
    const struct model *item = rule->first->next;
    for (; item && item->text; item = item->next)
        named |= names_operation(item->text, operation);
    if (!named || !item)
        return named;
    for (; item; item = item->next) {
        if (filter_matches(item, subject))
            return true;
    }
    return false;
}

bool model_allows(const struct model *model, const char *operation, const char *subject)
{
    bool allowed = true;
    for (const struct model *rule = model->first; rule; rule = rule->next) {
        if ((is_call(rule, "allow") || is_call(rule, "deny")) &&
            rule_matches(rule, operation, subject))
            allowed = is_call(rule, "allow");
    }
    return allowed;
}
