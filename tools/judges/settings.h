/* Judges agents' JSON settings, by a row of the agent's preset; see policy/presets/README.md. */
#pragma once

#include "tools/judges/judges.h"

bool judge_settings(const struct submission *submission, struct text *reason);
