/* What the monitor tells agentguard-disarm, which answers each message with one byte. When the
 * monitor has no more to say, or has died, it disarms those directories and exits. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The sandbox is about to change an unfinished operation in a git directory. */
struct disarm_request {
    char directory[PATH_MAX];
    bool is_users; /* What is there now is the user's, and may stay. */
};
