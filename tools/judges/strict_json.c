#include "tools/judges/strict_json.h"

#include <string.h>

#include "policy/base/cleanup.h"

/* Far above real use. They bound the recursion and the quadratic look-ups below. */
#define MAX_DEPTH 32
#define MAX_MEMBERS 2000

const cJSON *json_member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* With a repeated key, an agent and cJSON would each take a different value. */
static bool is_unambiguous(const cJSON *json, unsigned depth)
{
    const bool object = cJSON_IsObject(json);
    if (depth > MAX_DEPTH || (object && cJSON_GetArraySize(json) > MAX_MEMBERS))
        return false;
    for (const cJSON *item = json->child; item; item = item->next) {
        if ((object && json_member(json, item->string) != item) || !is_unambiguous(item, depth + 1))
            return false;
    }
    return true;
}

cJSON *json_parse_strictly(struct bytes content)
{
    if (content.length == 0)
        return cJSON_CreateObject();
    /* cJSON ends a string at a NUL, which would hide the rest of it. */
    if (memchr(content.data, '\0', content.length) || strstr(content.data, "\\u0000"))
        return NULL;
    CLEANUP(json_done) cJSON *json = cJSON_ParseWithOpts(content.data, NULL, true);
    return json && is_unambiguous(json, 0) ? TAKE_POINTER(json) : NULL;
}

/* cJSON_Compare() takes time exponential in the depth. */
bool json_same(const cJSON *a, const cJSON *b)
{
    if (!a || !b)
        return a == b;
    if (!a->child || !b->child)
        return cJSON_Compare(a, b, true);
    if (a->type != b->type || cJSON_GetArraySize(a) != cJSON_GetArraySize(b))
        return false;
    for (const cJSON *x = a->child, *y = b->child; x && y; x = x->next, y = y->next) {
        if (!json_same(x, cJSON_IsObject(a) ? json_member(b, x->string) : y))
            return false;
    }
    return true;
}
