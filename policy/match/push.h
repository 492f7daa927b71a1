/* The rules of "git": where a sandbox may push, and whether it may sign. All of this is pure. */
#pragma once

#include "policy/base/text.h"
#include "policy/match/decide.h"

#define SIGNING_TARGET "commits and tags"

/* REMOTE[:BRANCH-GLOB] */
struct push_rule {
    struct span remote;
    struct span branches; /* empty: all but the remote's default branch */
    bool is_url;          /* as against a remote's name */
};

struct push_rule push_rule_split(const char *text);
/* NULL if `text` is a good rule. */
const char *push_rule_problem(const char *text);
/* `target` is REMOTE[:BRANCH]. Only the broker knows the default branch, so here it is allowed. */
struct verdict decide_push(const struct policy_image *image, const char *target);
struct verdict decide_sign(const struct policy_image *image);
