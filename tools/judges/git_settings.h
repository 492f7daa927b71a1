/* The git settings that are known to run no code and to redirect nothing. */
#pragma once

#include "policy/git/config.h"

/* Whether both the key and the value are harmless, in any repository. */
bool git_setting_is_harmless(const struct git_entry *entry);
