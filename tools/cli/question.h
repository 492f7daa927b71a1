/* "May the sandbox do this?", as `why` and `allow` take it from the command line. */
#pragma once

#include "policy/load/load.h"
#include "policy/match/decide.h"

struct question {
    enum policy_op op;
    char *target;         /* as given; a command's words are joined and quoted */
    struct strings words; /* of a command */
};

/* Reads `OPERATION TARGET`. Returns 0, or a negative errno after saying what is wrong. */
int question_parse(const char *command, char *const operands[], struct question *question);
void question_done(struct question *question);

/* `path` made absolute, with a leading ~ expanded; to be freed. */
char *absolute_target(const struct places *places, const char *path);

/* Sets `*subject`, to be freed, to what was decided on: for a path, where its symlinks lead. */
struct verdict question_decide(const struct question *question, const struct policy *policy,
                               char **subject);

/* Says so if the question is denied, and a rule that allowed it would not be safe. */
void question_warn(const struct question *question, const struct policy *policy);
