/* verifyTls: a connection that a name admitted goes by way of the helper, which passes nothing on
 * until it has seen an allowed name in the TLS ClientHello. */
#pragma once

#include "tools/monitor/net/route.h"

/* Stands for connect(), and returns what that would. */
long relay_connect(struct call *call, const struct caller_socket *socket,
                   const struct route *route);

/* Decides on the name in a hello, NULL if there was none, and reports a denial. `opened_for` has
 * the name by which the connection was admitted, and its address if that is known. */
bool relay_permits_hello(struct session *session, pid_t pid, const char *hello_name,
                         struct destination opened_for);
