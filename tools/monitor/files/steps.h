/* An unfinished rebase can name commands, which must run inside but not afterwards. This is the
 * monitor's end of policy/protocol/disarm.h. */
#pragma once

#include "policy/match/authorize.h"

/* Call it before a change in a git directory. Returns false if the change must not be made.
 * `record` is the run's, whose lock is held until its steps are disarmed. */
bool steps_watch(const struct access *access, int record);

/* Once the sandbox has ended. */
void steps_disarm(void);
