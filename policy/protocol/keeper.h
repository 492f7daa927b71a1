/* What the monitor asks the keeper, which starts at a run's first change. The keeper finds room in
 * the store, and sums the journal up when the run ends or the monitor dies. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum keeper_question {
    KEEPER_START,       /* The run's directory is `path`; the policy's image is a descriptor. */
    KEEPER_ROOM,        /* for `bytes` of `path` */
    KEEPER_DISPENSABLE, /* Is `path` ignored build output? */
    KEEPER_FINISH,      /* `bytes` of the room were not used. */
};

/* The answer to each is one uint64_t. */
struct keeper_request {
    uint64_t question;
    uint64_t bytes; /* at the start, the store's cap */
    char path[PATH_MAX];
    char search_path[PATH_MAX]; /* at the start, the user's PATH */
};
