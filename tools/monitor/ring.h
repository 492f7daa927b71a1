/* The monitor's end of the trace ring (policy/protocol/ring.h). */
#pragma once

#include "tools/monitor/session.h"

/* The ring's memfd, made on the first call and kept open; or a negative errno. */
int ring_open(void);

/* Records what the shim has put in the ring, if there is one. Any thread may call it. */
void ring_drain(struct session *session);

/* The last drain, which also waits for the slots that other threads have taken. */
void ring_finish(struct session *session);
