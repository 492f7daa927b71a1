/* The monitor's main thread, which stands in for the command towards whoever started it. */
#pragma once

#include "tools/monitor/session.h"

/* Raises our limit on descriptors. Call it once the command has inherited the old one. */
void supervise_prepare(void);

/* Has buffered events written out a few times a second. Returns 0 or a negative errno. */
int keep_log_current(struct session *session);

/* Passes signals on and stops in step with `command` until that ends, or the run is stopped.
 * Returns its wait status, or 0. All signals must be blocked. */
int supervise(pid_t command);

/* Makes supervise() return. Any thread may call it. `reason` is a constant for the summary, or ""
 * if that has one already. */
void supervise_stop(const char *reason);

/* The first that was given, or NULL. */
const char *supervise_stop_reason(void);

/* Ends what the command left running, with TERM and then KILL. Returns how many there were. */
unsigned end_leftovers(void);

/* The monitor's own seccomp filter. */

/* Leaves the calling thread, and those that it starts, only the calls that serving a sandbox takes:
 * it can no longer execute, trace, mount or gain a privilege. Returns 0 or a negative errno. */
int confine_calls(void);
