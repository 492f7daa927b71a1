/* An address and port, and their translation to and from the sockets API. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "policy/base/address.h"

struct endpoint {
    struct address address;
    uint16_t port;
    uint32_t scope; /* the interface of a link-local IPv6 address */
};

struct socket_name {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
        struct sockaddr_un local;
        struct sockaddr_storage storage;
    };
    socklen_t length;
};

/* Returns 0, -EAFNOSUPPORT, or -EINVAL if the name is too short. */
int endpoint_from_name(const struct socket_name *name, struct endpoint *out);

/* With AF_INET6 an IPv4 address comes out mapped. */
struct socket_name endpoint_to_name(const struct endpoint *endpoint, int family);

int endpoint_family(const struct endpoint *endpoint);
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);

/* Where `fd` is bound. Returns 0 or a negative errno. */
int endpoint_of_socket(int fd, struct endpoint *out);

/* A socket bound to `endpoint`, and listening if it is a stream; port 0 is replaced by the one
 * chosen. Or a negative errno. */
int endpoint_listen(struct endpoint *endpoint, int type);

/* A socket that is connected, or with SOCK_NONBLOCK connecting; or a negative errno. With 0
 * `seconds` it has the system's patience. */
int endpoint_connect(const struct endpoint *endpoint, int type, int seconds);

/* A stream to the first of the host's addresses that answers, of those that `accepts` (which may be
 * NULL) does. Or -EACCES if it took none, or else -EHOSTUNREACH. */
int endpoint_dial(const char *host, uint16_t port,
                  bool (*accepts)(void *context, const struct address *address), void *context);
