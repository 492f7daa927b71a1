/* DNS traffic goes to a stub of the helper's on loopback, one for each server and transport. The
 * stub passes on only questions about allowed names, and remembers the answers. */
#pragma once

#include "tools/monitor/session.h"
#include "tools/netd/endpoint.h"

#define DNS_PORT 53

/* The stub for `server`, started if this is its first use. `type` is SOCK_DGRAM or SOCK_STREAM.
 * Only for the thread with the receiver's role. Returns 0 or a negative errno. */
int resolver_stub(struct session *session, const struct endpoint *server, int type,
                  struct endpoint *out);

bool resolver_is_in_use(void);

/* If `stub` is a UDP stub, gives the server that it stands for. */
bool resolver_server_behind(const struct endpoint *stub, struct endpoint *out);
