/* Command rules. A compiled rule is a glob for each word, with a newline between words. */
#pragma once

#include "policy/base/text.h"

/* Splits `rule` into words as a shell would. Returns what is wrong with it, or NULL. */
const char *command_rule_compile(const char *rule, struct text *compiled);

/* Why `program` could not work in a sandbox even if a rule allowed it, or NULL. */
const char *command_obstacle(const char *program);
