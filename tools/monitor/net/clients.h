/* The resolver, the proxy and the relay decide outside any trapped call. This tells them whose
 * traffic they have, and reports for them. Any thread may use it. */
#pragma once

#include "policy/match/host.h"
#include "tools/monitor/call.h"

/* `type` is SOCK_STREAM or SOCK_DGRAM, and `port` the client's own. */
void clients_note(int type, uint16_t port, pid_t pid);

/* The process that last used the port to reach a service, or 0. */
pid_t clients_find(int type, uint16_t port);

/* decide_destination(), with a look for new rules before a denial. */
struct verdict decide_afresh(struct session *session, struct destination destination);

/* call_permits() for a process that is not waiting in a call. `event` also needs `call`. If `why`
 * is given, a denial is put there too. */
bool client_permits(struct session *session, pid_t pid, struct event event, struct verdict verdict,
                    struct text *why);
