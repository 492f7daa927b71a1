/* Keeps hints safe to paste. The sandbox chooses what it is denied, and so what the user is
 * offered. This is pure, and allocates nothing. */
#pragma once

#include "policy/match/explain.h"

#define NO_RULE "no rule is safe, since "

/* Where allowing the denial's target would give away a secret or a way out, sets its `advice`.
 * Where the target's name will not come again, sets its `remedy` to a glob, which it puts in
 * `room`. `rule` and `program` may be NULL. */
void advise(struct denial *denial, const struct policy_image *image, const struct policy_rule *rule,
            const char *program, struct text *room);

/* Whether `program` tries to read `path` as a matter of course, and does without. */
bool is_habitual_read(const struct policy_image *image, const char *path, const char *program);
