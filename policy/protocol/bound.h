/* What a run can be bounded in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "policy/base/amount.h"

enum bound {
    LIMIT_TIME,
    LIMIT_MEMORY,
    LIMIT_PROCESSES,
    LIMIT_DISK,
    BOUND_WAIT, /* for the answer to a question; with none, nothing is asked */
    BOUND_COUNT,
};

static inline const char *bound_name(enum bound bound)
{
    return (const char *[]){"time", "memory", "processes", "disk", "wait"}[bound];
}

static inline bool has_limits(const uint64_t values[BOUND_COUNT])
{
    return values[LIMIT_TIME] || values[LIMIT_MEMORY] || values[LIMIT_PROCESSES] ||
           values[LIMIT_DISK];
}

/* A limit that was reached. */
struct breach {
    uint32_t limit; /* enum bound */
    uint32_t ends_run;
    int32_t pid; /* of the process that was killed or refused, or else 0 */
    uint64_t used;
    uint64_t allowed;
    char program[32];
    char text[1024]; /* all of the above, for the user */
};

static inline enum amount_kind bound_kind(enum bound bound)
{
    return bound == LIMIT_PROCESSES                       ? AMOUNT_COUNT
           : bound == LIMIT_MEMORY || bound == LIMIT_DISK ? AMOUNT_BYTES
                                                          : AMOUNT_SECONDS;
}
