/* Checks each entry of a tree whose rules are about to change. Nothing may lose its protection, or
 * arrive where it could not have been made. The tree must be claimed. */
#pragma once

#include "tools/monitor/files/place.h"

/* For the move of what was at `from` to `to`, looking at it where it is `now`. Returns 0, or the
 * call's result. */
long tree_check_move(struct call *call, const struct place *from, const struct place *to,
                     const struct place *now);

/* The same for the directory that `marker` is about to turn into a git directory. */
int tree_check_new_repository(struct call *call, const struct place *marker);

/* Whether the floor has a rule on `path` itself. */
bool is_floor_root(const struct policy_image *image, const char *path);
