/* What the shim knows about the process that it is in. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "policy/match/image.h"
#include "policy/protocol/shim_only.h"
#include "shim/system.h"

enum shim_mode {
    SHIM_UNSTARTED,
    SHIM_IDLE,      /* in agentguard itself: every call passes through */
    SHIM_MONITORED, /* The kernel and the monitor decide; the shim explains and saves them work. */
    SHIM_ALONE,     /* The shim decides, before each call. */
};

struct shim_state {
    _Atomic enum shim_mode mode;
    unsigned link;       /* monitored: enum link_state */
    const char *library; /* this library, as the loader was given it */
    const struct policy_image *_Atomic image;
    bool records_everything;                  /* alone: allowed calls are reported too */
    char directory[SHIM_ONLY_DIRECTORY_SIZE]; /* alone: see policy/protocol/shim_only.h */
};

extern struct shim_state shim;

/* Outside a sandbox this starts one around the program, and does not return. */
void shim_start(void);

/* Other libraries' constructors may reach a hook before ours has run, so every hook asks. */
static inline enum shim_mode shim_mode(void)
{
    if (STARTS_FROM_HOOKS && shim.mode == SHIM_UNSTARTED)
        shim_start();
    return shim.mode;
}

/* Maps the policy image in `fd` as shim.image, unless another thread just has, and closes `fd`. */
void shim_map_image(int fd);

/* Lines for the program's stderr. */

/* Writes `line`, unless stderr is a terminal that a full-screen program is drawing on. */
void notice_write(const char *line, size_t length);

/* The start-up path under a preload: the program is executed afresh under `agentguard`. */

/* Returns only in agentguard itself. */
void launch_under_guard(void);

/* Says why the program cannot be guarded, and exits with 125. `error` is an errno, or 0. */
_Noreturn void launch_fail(const char *problem, const char *subject, int error);
