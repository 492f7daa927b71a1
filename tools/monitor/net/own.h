/* Which ports and socket names are the sandbox's own. A claim ends with its socket, so a service
 * that takes the port afterwards is not reachable. */
#pragma once

#include <pthread.h>

#include "tools/monitor/net/socket.h"

/* Held around probe_vacancy(), which takes the name for a moment, and from a bind() to its
 * own_add(), before which the socket would pass for somebody else's. */
extern pthread_mutex_t own_binding;

/* Claims the port or abstract name that `socket` is bound to. */
void own_add(const struct caller_socket *socket);

/* Whether traffic for `to` reaches a listening TCP socket, or a UDP one, of the sandbox. */
bool own_receives(enum socket_kind kind, const struct endpoint *to);

/* Whether a socket of the sandbox is bound to exactly `endpoint`. */
bool own_is_bound(enum socket_kind kind, const struct endpoint *endpoint);

bool own_has_abstract(int type, const struct socket_name *name);

/* `file` is an O_PATH descriptor of a socket file. */
void own_add_file(const struct caller_socket *socket, int file);
bool own_has_file(int file);

/* Tries whether a new socket could take `name`, which shows without a connection whether someone
 * is there. Returns 0 if nobody is, or bind()'s negative errno. */
int probe_vacancy(const struct socket_name *name, int type, bool dual_stack);
