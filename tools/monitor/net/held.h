/* Where pidfd_getfd is refused, the monitor makes each socket itself and holds a copy, found by
 * inode. A copy would delay the end of a connection, so it is dropped as soon as the socket
 * connects or listens. A sweep drops the copies of sockets that the sandbox has closed. */
#pragma once

#include "policy/base/endpoint.h"
#include "tools/monitor/net/socket.h"

/* Takes over `real`, and answers the call with it or with a stand-in. */
long held_give(struct call *call, int real, bool needs_standin, bool close_on_exec);

/* A duplicate of the real socket behind a thread's descriptor, SOCKET_NOT_HELD or a negative errno.
 * `standin` gets a duplicate of the caller's stand-in, if it has one. */
int held_take(pid_t tid, int number, ino_t *inode, int *standin);

/* Drops the copy of a stream that is connected or listening, or once it is. */
void held_release(const struct caller_socket *socket);

/* Sweeps now, to free names and ports. Returns whether anything was dropped. */
bool held_sweep(void);

/* Who sent the datagram that was just read, or peeked at, from a stand-in. */
void held_find_sender(const struct caller_socket *socket, bool peeked, struct socket_name *out);

/* Without pidfd_getfd the monitor cannot perform sendmsg() on a connected stream, and has to let it
 * continue. Another thread could swap a datagram socket in at that moment, and send anywhere. So
 * there the sandbox never gets one. It gets a stand-in: one end of a SOCK_SEQPACKET pair, which
 * ignores addresses. The monitor keeps the real socket, and carries datagrams between the two. */

#define STANDIN_BACKLOG 32 /* datagrams passed on but not read; more wait in the real socket */

struct standin {
    int callers_end;
    int our_end;
    size_t delivered;
    struct {
        size_t length;
        struct socket_name sender;
    } recent[STANDIN_BACKLOG + 1];
};

/* The stand-in takes over `real`'s O_NONBLOCK. Returns 0 or a negative errno. */
int standin_make(int real, struct standin **out);
void standin_free(struct standin *standin);

/* Carries all that it can without waiting, both ways. Calls must not overlap. */
void standin_pump(struct standin *standin, int real);

void standin_find_sender(const struct standin *standin, bool peeked, struct socket_name *out);
