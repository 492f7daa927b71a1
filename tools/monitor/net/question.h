/* Decides on what netd has parsed, outside any trapped call. */
#pragma once

#include "policy/protocol/netd.h"
#include "tools/monitor/session.h"

/* Returns the answer's error, reports a denial, and may fill in `message` and a socket. */
int question_answer(struct session *session, struct netd_message *message, int *fd);

/* Whose traffic netd has. `type` is SOCK_STREAM or SOCK_DGRAM, and `port` the client's own. */
void clients_note(int type, uint16_t port, pid_t pid);
pid_t clients_find(int type, uint16_t port); /* 0 if none */

/* call_permits() for a process that is not waiting in a call. */
bool client_permits(struct session *session, pid_t pid, struct event event, struct verdict verdict);
