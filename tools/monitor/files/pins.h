/* The paths that sandboxes have given to git, in `.git` files and as remotes. A symlink on the way
 * to one, made in any later run, would send git to where nothing is judged; so they are kept in a
 * file, for as long as the file that names them exists. Any thread may call these. */
#pragma once

#include <stdbool.h>

/* `state` is agentguard's state directory, and must last. Nothing is read until it is needed. */
void pins_keep_in(const char *state);

/* The file `holder` names `target`. Returns 0, or a negative errno if only this run will know. */
int pins_add(const char *holder, const char *target, bool is_remote);

bool pins_pass_through(const char *path);
bool pins_name_remote(const char *path);
