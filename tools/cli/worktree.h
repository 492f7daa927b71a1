/* --worktree: a disposable checkout. It is a repository of its own that borrows the original's
 * objects, since one made by `git worktree` would need the right to write to them. */
#pragma once

#include "tools/cli/cli.h"

struct worktree {
    struct policy_original original;
    char *name;
    char *branch;
    char *checkout;
    char *state;
    char *log; /* --log, made absolute */
    int lock;
};

/* Makes or reopens the checkout that options->worktree names, moves this process into it and
 * adjusts `options` to match. Returns false after saying why it could not. Call worktree_done()
 * either way, once `options` is no longer used. */
bool worktree_enter(struct options *options, struct worktree *worktree);

/* For when the sandbox has ended: brings the branch into the original repository, says what to do
 * next, and removes the checkout if it holds nothing else. */
void worktree_leave(const struct worktree *worktree);

void worktree_done(struct worktree *worktree);
