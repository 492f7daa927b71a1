#include "policy/base/address.h"

#include <arpa/inet.h>

/* clang-format off */
#define IPV4(a, b, c, d) {{[10] = 0xff, 0xff, a, b, c, d}}
/* clang-format on */

static const struct address ipv4_wildcard = IPV4(0, 0, 0, 0);
static const struct address ipv4_loopback = IPV4(127, 0, 0, 1);
static const struct address ipv6_wildcard = {{0}};
static const struct address ipv6_loopback = {{[15] = 1}};

struct address address_from_ipv4(const void *four_bytes)
{
    struct address address = ipv4_wildcard;
    memcpy(address.bytes + 12, four_bytes, 4);
    return address;
}

bool address_parse(struct span text, struct address *out)
{
    char copy[INET6_ADDRSTRLEN];
    if (text.length >= sizeof(copy))
        return false;
    memcpy(copy, text.start, text.length);
    copy[text.length] = '\0';
    struct address address = ipv4_wildcard;
    if (inet_pton(AF_INET, copy, address.bytes + 12) != 1 &&
        inet_pton(AF_INET6, copy, address.bytes) != 1)
        return false;
    *out = address;
    return true;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

bool address_in_range(const struct address *address, const struct address *start, unsigned prefix)
{
    const unsigned whole = prefix / 8;
    const unsigned rest = prefix % 8;
    return memcmp(address->bytes, start->bytes, whole) == 0 &&
           (rest == 0 || (address->bytes[whole] ^ start->bytes[whole]) >> (8 - rest) == 0);
}

bool address_is_ipv4(const struct address *address)
{
    return address_in_range(address, &ipv4_wildcard, IPV4_PREFIX);
}

bool address_is_loopback(const struct address *address)
{
    return address_in_range(address, &ipv4_loopback, IPV4_PREFIX + 8) ||
           address_equal(address, &ipv6_loopback);
}

bool address_is_wildcard(const struct address *address)
{
    return address_equal(address, &ipv4_wildcard) || address_equal(address, &ipv6_wildcard);
}

struct address address_loopback_like(const struct address *address)
{
    return address_is_ipv4(address) ? ipv4_loopback : ipv6_loopback;
}

bool address_is_sensitive(const struct address *address)
{
    static const struct {
        struct address start;
        unsigned prefix;
    } ranges[] = {
        {IPV4(0, 0, 0, 0), IPV4_PREFIX + 8},              /* this host */
        {IPV4(127, 0, 0, 0), IPV4_PREFIX + 8},            /* loopback */
        {IPV4(169, 254, 0, 0), IPV4_PREFIX + 16},         /* link-local; most clouds' metadata */
        {IPV4(100, 100, 100, 200), 128},                  /* Alibaba Cloud */
        {IPV4(168, 63, 129, 16), 128},                    /* Azure */
        {IPV4(192, 0, 0, 192), 128},                      /* Oracle Cloud */
        {{{0}}, 96},                                      /* ::, ::1 and IPv4-compatible */
        {{{0xfe, 0x80}}, 10},                             /* link-local */
        {{{0xfd, 0x00, 0x0e, 0xc2}}, 32},                 /* AWS */
        {{{0xfd, 0x20, 0x00, 0xce, [14] = 2, 0x54}}, 128} /* Google Cloud */
    };
    static const struct address nat64 = {{0x00, 0x64, 0xff, 0x9b}};
    const struct address plain =
        address_in_range(address, &nat64, 96) ? address_from_ipv4(address->bytes + 12) : *address;
    return ANY(INDEX_BELOW(i, ARRAY_LENGTH(ranges)),
               address_in_range(&plain, &ranges[i].start, ranges[i].prefix));
}

static unsigned group_at(const struct address *address, size_t index)
{
    return (unsigned)address->bytes[2 * index] << 8 | address->bytes[2 * index + 1];
}

/* inet_ntop() would do, but it formats through stdio. */
static void add_ipv6(struct text *text, const struct address *address)
{
    size_t gap_start = 8;
    size_t gap_length = 1;
    for (size_t i = 0, run = 0; i < 8; i++) {
        run = group_at(address, i) ? 0 : run + 1;
        if (run > gap_length) {
            gap_length = run;
            gap_start = i + 1 - run;
        }
    }
    for (size_t i = 0; i < 8; i++) {
        if (i == gap_start) {
            text_add(text, "::");
            i += gap_length - 1;
            continue;
        }
        if (i > 0 && i != gap_start + gap_length)
            text_add(text, ":");
        for (int shift = 12; shift >= 0; shift -= 4) {
            const unsigned leading = group_at(address, i) >> shift;
            if (leading || shift == 0)
                text_add_bytes(text, &"0123456789abcdef"[leading & 15], 1);
        }
    }
}

void text_add_address(struct text *text, const struct address *address)
{
    if (!address_is_ipv4(address)) {
        text_add(text, "[");
        add_ipv6(text, address);
        text_add(text, "]");
        return;
    }
    for (size_t i = 12; i < 16; i++) {
        text_add(text, i > 12 ? "." : "");
        text_add_number(text, address->bytes[i]);
    }
}
