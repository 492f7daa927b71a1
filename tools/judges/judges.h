/* Judges new content for the protected files that ordinary work has to rewrite. Nothing here
 * touches a file. */
#pragma once

#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/protocol/judge.h"

struct submission {
    struct judge_request request;
    struct bytes original;
    struct bytes current;
    struct bytes proposed;
    void (*report)(enum finding finding, const char *text);
};

/* Each returns true if the change is harmless but for what it has reported, or else says why not in
 * `reason`. The first chooses among the others. */
bool judge_submission(const struct submission *submission, struct text *reason);
bool judge_git_config(const struct submission *submission, struct text *reason);
