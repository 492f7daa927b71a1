/* A filtering HTTP proxy: CONNECT and plain HTTP, streamed, with no time limit. It goes to the
 * origin itself or chains to another proxy. POSIX only. */
#pragma once

#include "policy/match/host.h"
#include "tools/netd/endpoint.h"
#include "tools/netd/http.h"

struct proxy_question {
    uint16_t client_port;
    struct destination destination;
    bool from_hello; /* The name is the one in a ClientHello; NULL there means it had none. */
    const char *tunnel_name; /* with `from_hello`: the name that the tunnel was opened for */
};

struct proxy {
    /* Called on connections' threads. On refusal it may put a line for the client in `why`. */
    bool (*permits)(const struct proxy *proxy, const struct proxy_question *question,
                    struct text *why);
    void *context;
    bool verify_tls; /* A tunnel to a name must start with a ClientHello that `permits` accepts. */
    bool chained;
    struct authority parent; /* if `chained` */

    int listener; /* these two are set by proxy_open() */
    struct endpoint endpoint;
};

/* Listens on a free port of 127.0.0.1. Starts no thread. Returns 0 or a negative errno. */
int proxy_open(struct proxy *proxy);

/* Serves until the process ends; `proxy` must last as long. Returns 0 or a negative errno. */
int proxy_start(struct proxy *proxy);

/* Parses a proxy variable's value: [http://][user:password@]host[:port][/]. `credentials` gets
 * "user:password@", or nothing. False for other schemes. */
bool proxy_parse_url(const char *url, struct authority *out, struct span *credentials);
