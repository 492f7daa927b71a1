/* Globs and the precedence of path rules, written as plainly as possible and with no regard for
 * speed, for comparison with the real matcher. */
#pragma once

#include "policy/load/rules.h"

/* A relative pattern against a whole relative path. Names are matched by libc's fnmatch(). */
bool plainly_matches(const char *pattern, const char *path);

bool plainly_allows(const struct rule_list *rules, const char *project, enum policy_op op,
                    const char *path);
