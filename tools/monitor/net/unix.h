/* Unix sockets: the sandbox's own are open, and others need a unix: rule. */
#pragma once

#include "tools/monitor/net/socket.h"

/* Decides on connecting or sending to `name`, and rewrites it to one that means the same socket to
 * the monitor for as long as `pin`, a descriptor or -1, is open. Returns 0 or a negative errno. */
int unix_route(struct call *call, const struct caller_socket *socket, struct socket_name *name,
               int *pin);

int unix_bind(struct call *call, const struct caller_socket *socket,
              const struct socket_name *name);
