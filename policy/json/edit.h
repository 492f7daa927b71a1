/* Changes the text of a JSON file in place, so that its comments and layout stay as they are. The
 * text must be UTF-8 that json_parse() accepts. */
#pragma once

#include "policy/json/json.h"

/* Sets `*text`, to be freed, to a file's content as such text; or to `fresh`, after any comments,
 * if it holds no value. Returns 0 or -EINVAL. */
int json_start_text(const struct bytes *content, const char *fresh, char **text);

/* Adds and removes entries until `*text` says what `wanted` does. Lists count as sets. Returns 0,
 * or -EINVAL if either is not a valid object. */
int json_rewrite(char **text, const cJSON *wanted);

/* Passes over space and comments. */
const char *json_skip_space(const char *at);

/* Moves `item` and its text `opener` down to the member called `key`, if there is one. */
bool json_descend(const cJSON **item, const char **opener, const char *key);

/* Makes `lines`, each of which starts with "\n", the last entry of the container at `opener`. */
void json_append_entry(char **text, const char *opener, const char *lines, int indent);

/* The line ending that `text` uses. */
const char *json_newline(const char *text);
