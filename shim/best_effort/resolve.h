/* Resolves a path as the kernel is about to. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The failure when the starting directory has no path, or the result would be too long. */
#define UNRESOLVABLE (-EPROTO)

struct resolution {
    bool exists; /* If not, only the last name is missing. */
    bool directory;
    int own_fd; /* the descriptor that the path stands for, as /dev/stdout does; or -1 */
    char path[PATH_MAX];
    char pending[2 * PATH_MAX]; /* working space: what is left to walk, at the end */
};

/* Returns 0, the negative errno that the kernel would give, or UNRESOLVABLE. */
int resolve_path(struct resolution *out, int directory, const char *path, bool follow);

/* The same for what a descriptor refers to. `exists` is false if that has no name. */
int resolve_descriptor(struct resolution *out, int fd);
