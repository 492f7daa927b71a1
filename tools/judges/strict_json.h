/* JSON for the judges of agents' settings, which have to see exactly what the agent will see. */
#pragma once

#include <stdbool.h>

#include "policy/base/file.h"
#include "policy/json/json.h"

/* A tree for json_done(), or NULL unless this is plain JSON with each key given once. An empty
 * file gives an empty object. */
cJSON *json_parse_strictly(struct bytes content);

/* NULL if `object` is NULL or lacks the key. */
const cJSON *json_member(const cJSON *object, const char *key);

/* Whether the values are equal, in any order of keys. Either may be NULL. */
bool json_same(const cJSON *a, const cJSON *b);
