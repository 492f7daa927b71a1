/* From a path rule's text to a literal directory and a glob. Nothing here touches a file. */
#pragma once

#include "policy/base/text.h"

/* Adds `literal` so that no character of it is special in a path rule. */
void add_rule_literal(struct text *text, const char *literal);

/* Replaces a leading ~, $VAR, ${VAR} and ${VAR:-default} with literal text. Returns 0; -ENOENT with
 * the name of an unset or empty variable as the whole of `out`; or -EINVAL and a `problem`. */
int expand_rule(const char *rule, const char *home, struct text *out, const char **problem);

/* Adds the names before the first wildcard to `base`, and the rest to `pattern`. Returns what is
 * wrong with the rule, or NULL. */
const char *split_rule(const char *expanded, struct text *base, struct text *pattern);
