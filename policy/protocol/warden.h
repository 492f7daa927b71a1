/* Between the monitor and the warden, which measures a run and puts its questions to the user.
 * The warden says nothing but `struct breach`; the first is empty, and means that it is ready. A
 * later one that comes with a pipe asks for the paths that the run has made in shared directories,
 * each ending with NUL. */
#pragma once

#include <limits.h>

#include "policy/base/address.h"
#include "policy/protocol/bound.h"

/* Bytes a millisecond. The warden looks again before this rate could cross a limit. */
#define FASTEST_GROWTH ((uint64_t)4 << 20)

enum warden_kind {
    WARDEN_POLICY,   /* with a file that holds the image */
    WARDEN_SETUP,    /* with a file of strings: see enum warden_string */
    WARDEN_STARTED,  /* `pid` is the command. */
    WARDEN_NO_FORK,  /* `pid`, which runs `program`, was refused a process. */
    WARDEN_NO_SPACE, /* It was refused bounds[LIMIT_DISK] bytes at once. */
    WARDEN_ASK,      /* whether `pid` may `op` `target`; with a socket for the answer */
    WARDEN_RESOLVE,  /* the name in `target`; with a socket for the answer */
    WARDEN_END,      /* `target` may say why. The warden then closes the channel. */
};

/* Each ends with NUL. The words of `notify` follow, and then the environment. */
enum warden_string {
    STRING_STATE,
    STRING_PROJECT,
    STRING_ALLOWANCES,
    STRING_CGROUP,
    STRING_COMMAND,
    STRING_COUNT,
};

struct warden_order {
    uint32_t kind;
    int32_t pid;
    int32_t wait_status;
    uint32_t op;
    uint32_t is_directory;
    uint32_t is_quiet;
    uint32_t notify_words;
    uint64_t bounds[BOUND_COUNT];
    char program[PATH_MAX];
    char target[PATH_MAX + 8];
};

/* A refusal is the end of the socket. */
struct warden_answer {
    struct address ipv4, any; /* wildcards if there is none */
    char rule[PATH_MAX];
};
