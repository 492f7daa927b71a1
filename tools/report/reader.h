/* Streams a log from a file into a digest. */
#pragma once

#include "tools/report/digest.h"

/* Adds the log at `path` ("-" is stdin) to `digest`. Damaged lines are named and passed over, and a
 * terminal is shown the progress. Returns 0, or a negative errno after saying what is wrong. */
int log_read(const char *path, struct digest *digest);

/* False for a log that went to a pipe or a terminal. */
bool log_can_be_read_back(const char *path);
