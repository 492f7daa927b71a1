/* The handlers that net_traps names. */
#pragma once

#include "tools/monitor/call.h"

long handle_socket(struct call *call);
long handle_socketpair(struct call *call);
long handle_connect(struct call *call);
long handle_bind(struct call *call);
long handle_listen(struct call *call);
long handle_sendto(struct call *call);
long handle_sendmsg(struct call *call);
long handle_sendmmsg(struct call *call);
long handle_recvfrom(struct call *call);
long handle_recvmsg(struct call *call);

/* Only for stand-ins; see standin.h. */
long handle_setsockopt(struct call *call);
long handle_getsockopt(struct call *call);
long handle_getsockname(struct call *call);
long handle_getpeername(struct call *call);
