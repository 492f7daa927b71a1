/* Edits the file in which `agentguard allow` keeps the user's rules for one project. */
#pragma once

#include "policy/load/places.h"
#include "policy/match/image.h"

/* Adds an allow unless it is there. Returns 0 or a negative errno. If rewriting the file loses the
 * user's comments, it is first copied and `*backup`, to be freed, names the copy. */
int allowances_add(const struct places *places, enum policy_op op, const char *rule, char **backup);
