/* IP addresses as values. An IPv4 address is held in its IPv4-mapped form, so the two spellings of
 * one host cannot be decided differently. */
#pragma once

#include "policy/base/text.h"

#define IPV4_PREFIX 96 /* the bits that precede an IPv4 address */

struct address {
    uint8_t bytes[16];
};

struct address address_from_ipv4(const void *four_bytes);

/* A dotted quad, or an IPv6 address without brackets. */
bool address_parse(struct span text, struct address *out);

bool address_equal(const struct address *a, const struct address *b);
bool address_in_range(const struct address *address, const struct address *start, unsigned prefix);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_is_wildcard(const struct address *address);

/* 127.0.0.1 or ::1, whichever is of the same family as `address`. */
struct address address_loopback_like(const struct address *address);

/* Loopback, link-local or a cloud's metadata service: what no public name should lead to. */
bool address_is_sensitive(const struct address *address);

/* IPv6 addresses get brackets. */
void text_add_address(struct text *text, const struct address *address);
