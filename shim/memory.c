#include "shim/scratch.h"

#include <stdint.h>
#include <string.h>

#include "shim/system.h"

#define SMALLEST_PAGE 4096u

/* `known` is the last page that was found readable, which saves most of the questions. */
static bool can_read_at(const void *address, uintptr_t *known)
{
    const uintptr_t page = (uintptr_t)address & ~(uintptr_t)(SMALLEST_PAGE - 1);
    return page && (page == *known || (system_can_read(page) && (*known = page)));
}

static bool can_read_to_nul(const char *string, uintptr_t *known)
{
    for (size_t rest = 0; can_read_at(string, known); string += rest) {
        rest = SMALLEST_PAGE - (uintptr_t)string % SMALLEST_PAGE;
        if (memchr(string, '\0', rest))
            return true;
    }
    return false;
}

bool can_read(const void *memory, size_t size)
{
    uintptr_t known = 0;
    return can_read_at(memory, &known) && can_read_at((const char *)memory + size - 1, &known);
}

bool can_read_string(const char *string)
{
    return can_read_to_nul(string, &(uintptr_t){0});
}

bool can_read_words(char *const words[])
{
    for (uintptr_t list = 0, text = 0; words; words++) {
        if (!can_read_at(words, &list) || (*words && !can_read_to_nul(*words, &text)))
            return false;
        if (!*words)
            break;
    }
    return true;
}
