/* Running a sandbox confines the process that does it. This keeps one outside, to act afterwards.
 */
#pragma once

#include "tools/cli/cli.h"

/* Calls `run` in a child, which exits with its result. Meanwhile this process stands in for the
 * child: it passes signals on and stops when the child does. Returns the wait status, or a negative
 * errno. */
int stay_unconfined(int (*run)(const struct options *options), const struct options *options);
