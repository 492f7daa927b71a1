/* What the judge of git's configuration needs from the judges of its pointers. */
#pragma once

#include <stdbool.h>

/* Whether `directory` is one that a repository keeps for a submodule. */
bool git_is_submodule_directory(const char *directory);

/* Whether `value`, as core.worktree of the repository `directory`, leads without symlinks to a
 * checkout that points back at it. If so, git_pointer_passes_through() covers it from now on. */
bool git_accept_work_tree(const char *directory, const char *value);
