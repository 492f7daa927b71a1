/* Judges new content for the protected files that ordinary work has to rewrite. */
#pragma once

#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/match/decide.h"

#define CONTENT_LIMIT ((size_t)1 << 20)

struct content_change {
    const struct policy_image *image;
    const char *path;      /* absolute and resolved */
    struct bytes original; /* as this run first found it; empty if it was missing */
    struct bytes current;  /* empty if it is missing */
    struct bytes proposed;
};

/* Each returns true if the change is harmless, or else says why not in `reason`. */
bool judge_git_config(const struct content_change *change, struct text *reason);
bool judge_git_moved_config(const struct content_change *change, struct text *reason);
bool judge_git_pointer(const struct content_change *change, struct text *reason);
bool judge_git_commondir(const struct content_change *change, struct text *reason);
bool judge_crush_settings(const struct content_change *change, struct text *reason);
bool judge_claude_state(const struct content_change *change, struct text *reason);

/* Whether the way to a directory that an accepted pointer names leads through `path`, so that a
 * symlink there would redirect it. */
bool git_pointer_passes_through(const char *path);
