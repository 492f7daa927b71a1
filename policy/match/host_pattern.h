/* The syntax of network rules and targets. */
#pragma once

#include "policy/base/address.h"

#define HOST_NAME_SIZE 254 /* the longest name in DNS, and a NUL */

enum host_kind {
    HOST_ANY,        /* "*" */
    HOST_SUBDOMAINS, /* "*.example.org"; `name` is ".example.org" */
    HOST_NAME,
    HOST_LOCALHOST, /* every loopback address */
    HOST_RANGE,     /* an address is a range of one */
    HOST_UNIX,      /* `name` is an absolute path or "@abstract", and may be a glob */
};

struct host_pattern {
    enum host_kind kind;
    struct span name; /* points into the parsed text */
    struct address start;
    unsigned prefix;
    uint16_t port; /* 0: any */
    uint16_t last_port;
};

static inline bool host_pattern_has_port(const struct host_pattern *pattern, uint16_t port)
{
    return !pattern->port || (port >= pattern->port && port <= pattern->last_port);
}

/* Returns NULL, or what is wrong with `text` and the likely fix. */
const char *host_pattern_parse(const char *text, struct host_pattern *out);

/* Letters, digits, `-` and `_`, in labels of legal lengths, with no final dot. */
bool host_name_is_valid(struct span name);

/* "localhost" or a name beneath it. */
bool host_name_is_local(struct span name);

/* Compares ASCII without regard to case or locale. */
bool host_name_ends_with(struct span name, struct span suffix);
