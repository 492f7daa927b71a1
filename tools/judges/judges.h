/* Judges new content for the protected files that ordinary work has to rewrite. Nothing here
 * touches a file. */
#pragma once

#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/git/config.h"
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

/* The git settings that are known to run no code and to redirect nothing. */

/* Whether both the key and the value are harmless, in any repository. */
bool git_setting_is_harmless(const struct git_entry *entry);

/* Judges agents' JSON settings, by a row of the agent's preset; see policy/presets/README.md. */

bool judge_settings(const struct submission *submission, struct text *reason);
