/* What the judges of git's pointers know about the places where repositories are kept. */
#pragma once

#include "tools/monitor/files/content.h"

/* Whether `directory` is one that a repository keeps for a submodule. */
bool git_is_submodule_directory(const char *directory);

/* Whether `value`, as core.worktree in the file that changes, leads without symlinks to a
 * checkout that points back at it. If so, git_pointer_passes_through() covers it from now on. */
bool git_accept_work_tree(const struct content_change *change, const char *value);

/* Whether a symlink is the one with which `git init` tests a submodule's directory. Refused it, git
 * silently sets core.symlinks=false. It leads to a sibling, which is as protected as its own name.
 */
bool git_is_symlink_probe(const char *path, const char *target);
