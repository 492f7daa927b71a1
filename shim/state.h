/* What the shim knows about the process that it is in. */
#pragma once

#include <stdbool.h>

#include "policy/match/image.h"
#include "policy/protocol/shim_only.h"
#include "shim/system.h"

enum shim_mode {
    SHIM_UNSTARTED,
    SHIM_IDLE,   /* in agentguard itself: every call passes through */
    SHIM_HELPED, /* The kernel and the helper decide; the shim explains and saves them work. */
    SHIM_ALONE,  /* The shim decides, before each call. */
};

struct shim_state {
    _Atomic enum shim_mode mode;
    unsigned link;       /* helped: enum link_state */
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
