#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND 1000000L
#define SECOND (1000 * MILLISECOND)

/* In nanoseconds. */
static inline int64_t clock_now(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64_t milliseconds_now(void)
{
    return clock_now(CLOCK_MONOTONIC) / MILLISECOND;
}
