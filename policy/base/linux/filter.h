/* Builds and installs the seccomp filter. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Tests look at an argument's low 32 bits, which is all of an int that the kernel looks at. */
enum filter_comparison {
    FILTER_ALWAYS,
    FILTER_EQUAL,      /* (argument & mask) == value */
    FILTER_NOT_EQUAL,  /* (argument & mask) != value */
    FILTER_HIGH_EQUAL, /* the same two for the high 32 bits */
    FILTER_HIGH_NOT_EQUAL,
};

struct filter_test {
    uint8_t comparison;
    uint8_t argument;
    uint32_t mask;
    uint32_t value;
};

/* clang-format off */
#define ARG_IS(index, value) {FILTER_EQUAL, index, UINT32_MAX, (uint32_t)(value)}
#define ARG_IS_NOT(index, value) {FILTER_NOT_EQUAL, index, UINT32_MAX, (uint32_t)(value)}
#define ARG_MASKED_IS(index, mask, value) {FILTER_EQUAL, index, (uint32_t)(mask), (uint32_t)(value)}
#define ARG_HAS_ANY(index, bits) {FILTER_NOT_EQUAL, index, (uint32_t)(bits), 0}
#define ARG_HAS_NONE(index, bits) {FILTER_EQUAL, index, (uint32_t)(bits), 0}
#define ARG_HIGH_IS(index, value) {FILTER_HIGH_EQUAL, index, UINT32_MAX, (uint32_t)(value)}
#define ARG_HIGH_IS_NOT(index, value) {FILTER_HIGH_NOT_EQUAL, index, UINT32_MAX, (uint32_t)(value)}
/* The call is made from the lowest 4 GiB, where no shared library is ever put. */
#define FROM_LOW_ADDRESS {FILTER_HIGH_EQUAL, FILTER_CALLER, UINT32_MAX, 0}
/* clang-format on */

#define FILTER_CALLER 6 /* as an argument: the instruction pointer */

#define FILTER_TESTS 2

/* For each call the first rule whose tests all hold decides. */
struct filter_rule {
    int number;
    uint32_t action; /* SECCOMP_RET_* */
    struct filter_test tests[FILTER_TESTS];
};

struct filter {
    struct sock_filter code[1024];
    unsigned short length;
};

/* A test of FILTER_CALLER is taken to hold. */
bool filter_tests_hold(const struct filter_test tests[FILTER_TESTS], const uint64_t arguments[6]);

/* Which calls fail with ENOSYS when no rule decides. */
enum filter_kind {
    FILTER_OPEN,       /* none */
    FILTER_CLOSED,     /* other architectures', and those newer than this code */
    FILTER_ALLOW_LIST, /* all */
};

/* Returns 0 or -E2BIG. */
int filter_build(const struct filter_rule *rules, size_t count, enum filter_kind kind,
                 struct filter *out);

/* Applies the filter to the calling thread. Returns the listener, or a negative errno. */
int filter_install(const struct filter *filter);
