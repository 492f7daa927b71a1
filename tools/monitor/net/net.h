/* The network side of the helper, as the rest of it sees it. Its calls are in net_traps. */
#pragma once

#include "tools/monitor/session.h"

/* Called before the command starts. May add to or replace entries of `environment` (NAME=value),
 * to point proxy variables at the helper. Starts no thread. Returns 0, or a negative errno after
 * saying what is wrong. */
int net_prepare(struct session *session, struct strings *environment);

/* Called once the command has started, and threads may be. They inherit a full signal mask. */
void net_start(struct session *session);
