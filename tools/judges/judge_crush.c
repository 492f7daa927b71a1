/* Crush rewrites its own settings and its catalogue of providers, and runs any `$(...)` that it
 * later finds in either. These judges let its ordinary updates through. */
#include <ctype.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/path.h"
#include "tools/judges/strict_json.h"
#include "tools/monitor/files/content.h"

#define MAX_KEYS 3

/* What Crush changes from its own menus. Everything else has to stay as it is. */
static const char *const changeable[][MAX_KEYS + 1] = {
    {"models"},
    {"recent_models"},
    {"providers", "*", "api_key"},
    {"providers", "*", "oauth"},
    {"options", "tui", "compact_mode"},
    {"options", "tui", "diff_mode"},
    {"options", "tui", "transparent"},
};

struct place {
    const char *keys[MAX_KEYS];
    size_t depth;
};

enum reach {
    FIXED,
    LEADS_TO_CHANGEABLE,
    CHANGEABLE,
};

static bool is_variable(const char *string)
{
    if (*string++ != '$')
        return false;
    while (isalnum((unsigned char)*string) || *string == '_')
        string++;
    return *string == '\0';
}

/* Whether Crush takes every string in `json` as it stands, or at most as one variable's name. */
static bool is_inert(const cJSON *json, bool variables_too)
{
    if (!json)
        return true;
    if (cJSON_IsString(json)) {
        const char *string = json->valuestring;
        return (variables_too && is_variable(string)) ||
               (!strpbrk(string, "$`") && !strstr(string, "<(") && !strstr(string, ">("));
    }
    for (const cJSON *item = json->child; item; item = item->next) {
        if (!is_inert(item, variables_too))
            return false;
    }
    return true;
}

static enum reach reach_of(const struct place *place)
{
    for (size_t row = 0; row < ARRAY_LENGTH(changeable); row++) {
        const char *const *keys = changeable[row];
        size_t i = 0;
        while (i < place->depth && keys[i] &&
               (strcmp(keys[i], "*") == 0 || strcmp(keys[i], place->keys[i]) == 0))
            i++;
        if (i == place->depth)
            return keys[i] ? LEADS_TO_CHANGEABLE : CHANGEABLE;
    }
    return FIXED;
}

static bool refuse(const struct place *place, const char *why, struct text *reason)
{
    if (place->depth == 0)
        text_add(reason, "the file");
    for (size_t i = 0; i < place->depth; i++) {
        text_add(reason, i ? "." : "");
        text_add_printable(reason, place->keys[i]);
    }
    text_add(reason, why);
    return false;
}

/* Either value may be NULL, for a key that is added or removed. */
static bool judge_value(const cJSON *before, const cJSON *after, struct place place,
                        struct text *reason)
{
    if (json_same(before, after))
        return true;
    const enum reach reach = reach_of(&place);
    if (reach == FIXED)
        return refuse(&place, " can be changed only outside the sandbox", reason);
    /* Not even a variable: the next sandbox would be given whichever one this names. */
    if (reach == CHANGEABLE)
        return is_inert(after, false) ||
               refuse(&place, " would hold a command or variable for Crush to expand", reason);
    if ((before && !cJSON_IsObject(before)) || (after && !cJSON_IsObject(after)))
        return refuse(&place, " has to be a JSON object", reason);

    const size_t level = place.depth++;
    for (const cJSON *item = after ? after->child : NULL; item; item = item->next) {
        place.keys[level] = item->string;
        if (!judge_value(json_member(before, item->string), item, place, reason))
            return false;
    }
    for (const cJSON *item = before ? before->child : NULL; item; item = item->next) {
        place.keys[level] = item->string;
        if (!json_member(after, item->string) && !judge_value(item, NULL, place, reason))
            return false;
    }
    return true;
}

/* Crush expands nothing in a provider's name or list of models. */
static bool judge_provider(const cJSON *provider, struct text *reason)
{
    for (const cJSON *item = provider->child; item; item = item->next) {
        const char *key = item->string ? item->string : "a provider";
        if (strcmp(key, "models") != 0 && strcmp(key, "name") != 0 && !is_inert(item, true))
            return refuse(&(struct place){{key}, 1}, " would hold a command for Crush to run",
                          reason);
    }
    return true;
}

/* Crush does not start if it cannot store a new catalogue, and real ones do change addresses, so
 * only commands are refused. No rule is ever drawn from a catalogue. */
static bool judge_catalogue(const cJSON *catalogue, struct text *reason)
{
    if (!cJSON_IsArray(catalogue))
        return judge_provider(catalogue, reason);
    for (const cJSON *provider = catalogue->child; provider; provider = provider->next) {
        if (!judge_provider(provider, reason))
            return false;
    }
    return true;
}

bool judge_crush_settings(const struct content_change *change, struct text *reason)
{
    const struct place top = {0};
    CLEANUP(json_done) cJSON *after = json_parse_strictly(change->proposed);
    if (!after)
        return refuse(&top, " would not be plain JSON with each key given once", reason);

    const char *name = path_name(change->path);
    if (strcmp(name, "providers.json") == 0 || strcmp(name, "hyper.json") == 0)
        return judge_catalogue(after, reason);

    CLEANUP(json_done)
    cJSON *before =
        json_parse_strictly(change->current.length ? change->current : change->original);
    if (!before)
        return refuse(&top, " is not plain JSON now; repair it outside the sandbox", reason);
    return judge_value(before, after, top, reason);
}
