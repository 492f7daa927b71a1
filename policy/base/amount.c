#include "policy/base/amount.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

/* Largest first. */
static const struct unit {
    char letter;
    uint64_t worth;
} units[][5] = {
    [AMOUNT_SECONDS] = {{'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}},
    [AMOUNT_BYTES] = {{'T', 1ull << 40}, {'G', 1 << 30}, {'M', 1 << 20}, {'K', 1 << 10}},
    [AMOUNT_COUNT] = {{0}},
};

/* strtod() alone would also take signs, exponents and "inf". */
static double take_number(const char **text)
{
    const char *start = *text;
    *text += strspn(*text, DIGITS);
    if (*text > start && **text == '.')
        *text += 1 + strspn(*text + 1, DIGITS);
    char *end = NULL;
    const double number = strtod(start, &end);
    return *text > start && end == *text ? number : -1;
}

uint64_t amount_parse(enum amount_kind kind, const char *text)
{
    double total = 0;
    for (const struct unit *unit = units[kind]; *text; unit++) {
        const double number = take_number(&text);
        if (number < 0)
            return 0;
        if (!*text && unit == units[kind]) {
            total = number == (double)(uint64_t)(number < 0x1p53 ? number : 0) ? number : 0;
            break;
        }
        while (unit->letter && (unit->letter | 0x20) != (*text | 0x20))
            unit++;
        if (!unit->letter)
            return 0;
        total += number * (double)unit->worth;
        text++;
        if (kind == AMOUNT_BYTES && *text && strcasecmp(text, "B") != 0 &&
            strcasecmp(text, "iB") != 0)
            return 0;
        if (kind == AMOUNT_BYTES)
            break;
    }
    return total < 0x1p53 ? (uint64_t)total : 0;
}

struct amount_text amount_format(enum amount_kind kind, uint64_t amount)
{
    struct amount_text out = {""};
    for (const struct unit *unit = units[kind]; unit->letter && amount; unit++) {
        const size_t length = strlen(out.text);
        const double share = (double)amount / (double)unit->worth;
        if (share < 1)
            continue;
        if (kind == AMOUNT_BYTES) {
            (void)snprintf(out.text, sizeof(out.text), "%.*g%c", share < 999 ? 3 : 4, share,
                           unit->letter);
            break;
        }
        (void)snprintf(out.text + length, sizeof(out.text) - length, "%" PRIu64 "%c",
                       amount / unit->worth, unit->letter);
        amount %= unit->worth;
    }
    if (!*out.text)
        (void)snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", amount,
                       kind == AMOUNT_SECONDS ? "s" : "");
    return out;
}
