#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "policy/json/json.h"

#define ESCAPE_LENGTH 6

/* The code unit that the escape at `at` stands for, or -1. */
static long unit_at(const char *at)
{
    char digits[5] = "";
    for (size_t i = 0; i < 4; i++) {
        if (at[0] != '\\' || at[1] != 'u' || !isxdigit((unsigned char)(digits[i] = at[2 + i])))
            return -1;
    }
    return strtol(digits, NULL, 16);
}

cJSON *json_parse_plain(char *text, bool as_bytes)
{
    char *out = strchr(text, '\\');
    for (const char *at = out; at && *at;) {
        const long unit = *at == '\\' ? unit_at(at) : -1;
        if (unit == 0 || (unit < 0 && at[0] == '\\' && at[1] == 'u'))
            return NULL; /* cJSON would end the string there, and hide the rest of it. */
        const bool is_pair =
            unit >> 10 == 0xd800 >> 10 && unit_at(at + ESCAPE_LENGTH) >> 10 == 0xdc00 >> 10;
        if (unit < 0xd800 || unit > 0xdfff || is_pair) {
            for (int length = is_pair ? 2 * ESCAPE_LENGTH : *at == '\\' && at[1] ? 2 : 1; length--;)
                *out++ = *at++;
            continue;
        }
        at += ESCAPE_LENGTH;
        if (as_bytes && unit >= 0xdc80 && unit <= 0xdcff) {
            *out++ = (char)unit;
        } else {
            *out++ = (char)0xed;
            *out++ = (char)(0x80 | (unit >> 6 & 0x3f));
            *out++ = (char)(0x80 | (unit & 0x3f));
        }
    }
    if (out)
        *out = '\0';
    return cJSON_ParseWithOpts(text, NULL, true);
}
