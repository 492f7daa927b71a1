/* State that an agent runs, such as snapshots of its shell. Runs outside keep theirs in the same
 * directories, so this run may change only the entries that it made, and leaves none behind. */
#pragma once

#include <stdbool.h>

/* Asking about a name that is free makes it this run's. */
bool transient_is_anothers(const char *entry);

/* For when the sandbox's processes have all ended. */
void transient_remove_all(void);
