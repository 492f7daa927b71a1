/* bind() does not say which file it made, and where the floor grants writing, the sandbox can put
 * an outside socket under that name before the monitor has opened it. */
#pragma once

#include <stdbool.h>
#include <time.h>

/* Whether `file` is the one that `socket` is bound to. `before` is CLOCK_REALTIME_COARSE as it was
 * before the bind. */
bool is_bound_file(int socket, int file, struct timespec before);
