/* Whether a caller may do something to a place: the policy's verdict, and then its judges'. */
#pragma once

#include "tools/monitor/files/place.h"

enum action {
    ACT_READ,
    ACT_WRITE, /* to its content, creating it if need be */
    ACT_MAKE_DIRECTORY,
    ACT_MAKE_SYMLINK,
    ACT_MAKE_OTHER, /* a FIFO, a socket, or another name for an existing file */
    ACT_REMOVE,
    ACT_SET_ATTRIBUTES,
};

/* verdict.judge stays set on a denial that the file's new content could still overturn. */
struct verdict decide_action(struct call *call, const struct place *place, enum action action);

/* The judges' part of that, for any path. `type` is the file's S_IFMT bits. */
bool judge_allows(const char *path, mode_t type, struct verdict verdict, enum action action);

/* Records the verdict. Returns 0 if the helper is to do the call, or else the call's result:
 * -EACCES, or in a trace CALL_CONTINUE. `reason` may be NULL. */
long conclude(struct call *call, const struct place *place, enum action action,
              struct verdict verdict, const char *reason);

/* decide_action() and conclude() in one. */
long permit(struct call *call, const struct place *place, enum action action);

/* A rule that a symlink at `path` would redirect, as a denial; otherwise an allowance. */
struct verdict decide_symlink(const struct policy_image *image, const char *path);
