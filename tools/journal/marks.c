#include "tools/journal/marks.h"

#include <sys/random.h>
#include <unistd.h>

#include "policy/base/memory.h"
#include "tools/journal/run.h"

#define SLOTS ((size_t)1 << 20)
#define PROBES 8
#define PRIME ((UINT64_C(1) << 61) - 1)

void marks_init(struct marks *marks)
{
    marks->slots = must_allocate((SLOTS + PROBES) * sizeof(*marks->slots));
    if (getentropy(&marks->key, sizeof(marks->key)) < 0)
        marks->key = (uint64_t)nanoseconds_now();
    marks->key %= PRIME;
}

/* A polynomial in the key: two paths of n bytes agree for at most n of the 2^61 keys. */
static uint64_t hash_byte(const struct marks *marks, uint64_t hash, unsigned byte)
{
    const __uint128_t product = (__uint128_t)(hash + byte) * marks->key;
    const uint64_t sum = (uint64_t)(product & PRIME) + (uint64_t)(product >> 61);
    return (sum & PRIME) + (sum >> 61);
}

static uint64_t value_of(uint64_t hash, enum mark mark)
{
    return hash << 2 | (uint64_t)mark << 1 | 1;
}

static bool has(const struct marks *marks, uint64_t hash, enum mark mark)
{
    for (size_t i = 0; i < PROBES; i++) {
        const uint64_t found = marks->slots[hash % SLOTS + i];
        if (!found || found == value_of(hash, MARK_CLOSED) || found == value_of(hash, mark))
            return found;
    }
    return false;
}

void marks_add(struct marks *marks, const char *path, size_t length, enum mark mark)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = hash_byte(marks, hash, (unsigned char)path[i]);
    size_t probe = 0;
    while (probe < PROBES && marks->slots[hash % SLOTS + probe])
        probe++;
    marks->slots[hash % SLOTS + (probe < PROBES ? probe : hash / SLOTS % PROBES)] =
        value_of(hash, mark);
}

bool marks_have(const struct marks *marks, const char *path, size_t length, enum mark mark)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++) {
        if (i > 0 && path[i] == '/' && has(marks, hash, MARK_CLOSED))
            return true;
        hash = hash_byte(marks, hash, (unsigned char)path[i]);
    }
    return has(marks, hash, mark);
}
