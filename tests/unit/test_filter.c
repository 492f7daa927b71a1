/* Runs the emitted program on a small interpreter, and compares it with the rules it came from. */
#include <criterion/criterion.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>

#include "policy/base/linux/filter.h"
#include "policy/base/linux/kernel.h"
#include "policy/base/text.h"

#define NOT_IMPLEMENTED (SECCOMP_RET_ERRNO | ENOSYS)

static uint32_t interpret(const struct filter *filter, const struct seccomp_data *data)
{
    uint32_t value = 0;
    for (size_t at = 0;; at++) {
        cr_assert_lt(at, filter->length);
        const struct sock_filter step = filter->code[at];
        if (step.code == (BPF_RET | BPF_K))
            return step.k;
        if (step.code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&value, (const char *)data + step.k, sizeof(value));
        else if (step.code == (BPF_ALU | BPF_AND | BPF_K))
            value &= step.k;
        else if (step.code == (BPF_JMP | BPF_JA))
            at += step.k;
        else
            at += (BPF_OP(step.code) == BPF_JEQ ? value == step.k : value >= step.k) ? step.jt
                                                                                     : step.jf;
    }
}

static uint32_t below(uint64_t *state, uint32_t limit)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 33) % limit;
}

static struct filter_test random_test(uint64_t *state)
{
    struct filter_test test = {.comparison = (uint8_t)below(state, FILTER_HIGH_NOT_EQUAL + 1)};
    test.argument = (uint8_t)below(state, 6);
    test.mask = below(state, 2) ? UINT32_MAX : 1;
    test.value = below(state, 2);
    return test;
}

static uint32_t expected(const struct filter_rule *rules, size_t count, int number,
                         const uint64_t arguments[6])
{
    for (size_t i = 0; i < count; i++) {
        if (rules[i].number == number && filter_tests_hold(rules[i].tests, arguments))
            return rules[i].action;
    }
    return SECCOMP_RET_ALLOW;
}

Test(filter, the_first_matching_rule_decides)
{
    static struct filter filter;
    for (uint64_t seed = 0; seed < 400; seed++) {
        uint64_t state = seed;
        struct filter_rule rules[100];
        for (uint32_t i = 0; i < ARRAY_LENGTH(rules); i++) {
            /* Odd seeds have neighbouring calls with equal rules, which share their code. */
            const bool shares = seed % 2 && i > 0 && below(&state, 4) > 0;
            rules[i] = (struct filter_rule){.action = seed % 2 ? i % 3 : i};
            rules[i].tests[0] = random_test(&state);
            rules[i].tests[1] = random_test(&state);
            if (shares)
                rules[i] = rules[below(&state, i)];
            rules[i].number = NEWEST_KNOWN_SYSCALL - (int)below(&state, 67) * (seed % 2 ? 1 : 7);
        }
        cr_assert_eq(filter_build(rules, ARRAY_LENGTH(rules), FILTER_CLOSED, &filter), 0);
        for (int number = 0; number <= NEWEST_KNOWN_SYSCALL; number++) {
            struct seccomp_data data = {.nr = number, .arch = NATIVE_AUDIT_ARCH};
            uint64_t arguments[6];
            for (size_t i = 0; i < ARRAY_LENGTH(arguments); i++) {
                arguments[i] = (uint64_t)below(&state, 3) << 32;
                data.args[i] = arguments[i] |= below(&state, 3);
            }
            cr_assert_eq(interpret(&filter, &data),
                         expected(rules, ARRAY_LENGTH(rules), number, arguments));
        }
    }
}

Test(filter, unknown_calls_fail_only_when_it_is_closed)
{
    static struct filter filter;
    const struct seccomp_data unknown[] = {
        {.nr = NEWEST_KNOWN_SYSCALL + 1, .arch = NATIVE_AUDIT_ARCH},
        {.nr = 0x40000000, .arch = NATIVE_AUDIT_ARCH}, /* x32 */
        {.nr = 1, .arch = AUDIT_ARCH_I386},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(unknown); i++) {
        cr_assert_eq(filter_build(NULL, 0, FILTER_CLOSED, &filter), 0);
        cr_expect_eq(interpret(&filter, &unknown[i]), NOT_IMPLEMENTED);
        cr_assert_eq(filter_build(NULL, 0, FILTER_OPEN, &filter), 0);
        cr_expect_eq(interpret(&filter, &unknown[i]), SECCOMP_RET_ALLOW);
    }
}
