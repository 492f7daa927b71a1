/* Checks the places that the judge has found named in `.git` files, `commondir` and core.worktree,
 * which tell git where its settings, hooks and files are. */
#pragma once

#include "tools/monitor/call.h"
#include "tools/monitor/judge.h"

struct git_review {
    struct call *call; /* claims the places; may be NULL */
    const struct policy_image *image;
    const char *directory; /* that holds the file */
    const struct findings *findings;
    bool is_moved;
    bool is_new;
    int error; /* from claims_take() */
};

/* Returns NULL if they are harmless, or else why not. */
const char *git_check_places(struct git_review *review, enum rule_judge judge);

/* Whether the way to a place that has been accepted leads through `path`, so that a symlink there
 * would redirect it. */
bool git_pointer_passes_through(const char *path);

/* Whether `directory` is one that a repository keeps for a submodule. */
bool git_is_submodule_directory(const char *directory);

/* Whether a symlink is the one with which `git init` tests a submodule's directory. Refused it, git
 * silently sets core.symlinks=false. It leads to a sibling, which is as protected as its own name.
 */
bool git_is_symlink_probe(const char *path, const char *target);
