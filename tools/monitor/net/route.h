/* Decides where TCP or UDP traffic for an address really goes. */
#pragma once

#include "policy/match/host.h"
#include "tools/monitor/net/socket.h"

enum route_kind {
    ROUTE_DIRECT,
    ROUTE_SERVICE, /* to netd's resolver or proxy */
    ROUTE_RELAY,   /* TCP: through a check of the TLS ClientHello */
    ROUTE_NOWHERE, /* UDP: the call succeeds, but nothing may be sent */
};

struct route {
    enum route_kind kind;
    bool is_brokered; /* The relay is the broker. */
    struct endpoint to;
    struct socket_name name;   /* `to`, for the caller's socket */
    char host[HOST_NAME_SIZE]; /* the name that the address was looked up by, or "" */
};

/* Decides and reports. `connecting` tells connect() from a send. Returns 0 or a negative errno. */
int route_choose(struct call *call, const struct caller_socket *socket,
                 const struct socket_name *name, bool connecting, struct route *out);

/* Once the socket has its local port: lets replies, and the monitor's services, find the caller. */
void route_note_sender(const struct call *call, const struct caller_socket *socket,
                       const struct route *route);
