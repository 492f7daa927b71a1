#include "policy/load/script.h"

#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/memory.h"
#include "policy/base/text.h"

#define BLANKS " \t\r"
#define COMMAND_ENDS "\n;&|"

static size_t continuation_length(const char *at)
{
    return *at != '\\' ? 0 : at[1] == '\n' ? 2 : at[1] == '\r' && at[2] == '\n' ? 3 : 0;
}

/* Adds the word at `at`, less its quotes, and returns what follows it. */
static const char *take_word(const char *at, struct strings *words)
{
    struct text word = TEXT_OF(4096);
    for (int quote = 0; *at && (quote || !strchr(BLANKS COMMAND_ENDS, *at)); at++) {
        if (continuation_length(at)) {
            at += continuation_length(at) - 1;
        } else if (*at == '\\' && at[1] && quote != '\'') {
            if (*++at != '$') /* It would be taken for a variable later. */
                text_add_bytes(&word, at, 1);
        } else if (quote ? *at == quote : *at == '"' || *at == '\'') {
            quote = quote ? '\0' : *at;
        } else {
            text_add_bytes(&word, at, 1);
        }
    }
    strings_add(words, word.data);
    return at;
}

static const char *take_command(const char *at, struct strings *words)
{
    while (*at && !strchr(COMMAND_ENDS, *at)) {
        const size_t gap = strspn(at, BLANKS) ?: continuation_length(at);
        at = gap ? at + gap : *at == '#' ? at + strcspn(at, "\n") : take_word(at, words);
    }
    return at + (*at != '\0');
}

static cJSON *object_at(cJSON *parent, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(parent, key) ?: cJSON_AddObjectToObject(parent, key);
}

/* A repeated flag's values are joined, but of addresses the last counts. */
static void add_value(cJSON *server, const cJSON *kind, const char *key, const char *value)
{
    const char *before = json_string(server, key);
    const bool joins = before && strcmp(key, json_string(kind, "url")) != 0;
    AUTO_FREE char *text = must_format("%s%s%s", joins ? before : "", joins ? " " : "", value);
    cJSON_DeleteItemFromObjectCaseSensitive(server, key);
    if (strcmp(key, json_string(kind, "off")) == 0)
        cJSON_AddBoolToObject(server, key, strchr("tTyY1", *value) != NULL);
    else
        cJSON_AddStringToObject(server, key, text);
}

static void add_flags(cJSON *server, const cJSON *kind, const struct strings *words)
{
    const char *key = NULL;
    for (size_t i = 3; i < words->count; i++) {
        char *value = words->items[i];
        if (strncmp(value, "--", 2) == 0) {
            char *flag = strsep(&value, "=") + 2;
            for (char *dash = flag; (dash = strchr(dash, '-'));)
                *dash = '_';
            key = flag;
        }
        if (key && value)
            add_value(server, kind, key, value);
    }
}

cJSON *script_read_servers(const char *script, const cJSON *kinds)
{
    cJSON *settings = cJSON_CreateObject();
    for (const char *at = script + (strncmp(script, "\xef\xbb\xbf", 3) == 0 ? 3 : 0); *at;) {
        CLEANUP(strings_done) struct strings words = {0};
        at = take_command(at, &words);
        for (const cJSON *kind = kinds->child; kind && words.count >= 3; kind = kind->next) {
            if (strcmp(words.items[0], json_string(kind, "command")) != 0)
                continue;
            cJSON *servers = object_at(settings, kind->string);
            if (strcmp(words.items[1], "add") == 0)
                add_flags(object_at(servers, words.items[2]), kind, &words);
            else
                cJSON_DeleteItemFromObjectCaseSensitive(servers, words.items[2]);
        }
    }
    return settings;
}
