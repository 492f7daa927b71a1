/* The program is a binary search over call numbers, emitted directly: it is short enough for the
 * kernel to load quickly, and it can name calls that the system's libraries do not know yet. */
#include "tools/confine/filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "policy/match/text.h"
#include "policy/support/cleanup.h"
#include "tools/confine/kernel.h"

#define MAX_NUMBERS (NEWEST_KNOWN_SYSCALL + 1)
#define LINEAR_SEARCH_BELOW 5

struct builder {
    const struct filter_rule *rules;
    size_t count;
    struct filter *filter;
    bool overflow;
};

static bool is_high(const struct filter_test *test)
{
    return test->comparison == FILTER_HIGH_EQUAL || test->comparison == FILTER_HIGH_NOT_EQUAL;
}

static bool wants_equal(const struct filter_test *test)
{
    return test->comparison == FILTER_EQUAL || test->comparison == FILTER_HIGH_EQUAL;
}

bool filter_tests_hold(const struct filter_test tests[FILTER_TESTS], const uint64_t arguments[6])
{
    for (const struct filter_test *test = tests; test < tests + FILTER_TESTS; test++) {
        const uint32_t half = (uint32_t)(arguments[test->argument] >> (is_high(test) ? 32 : 0));
        if (test->comparison && ((half & test->mask) == test->value) != wants_equal(test))
            return false;
    }
    return true;
}

/* Returns the instruction, so that a jump can be completed later. */
static struct sock_filter *emit(struct builder *builder, uint16_t code, uint32_t operand)
{
    struct filter *filter = builder->filter;
    if (filter->length == ARRAY_LENGTH(filter->code)) {
        builder->overflow = true;
        filter->length--;
    }
    filter->code[filter->length] = (struct sock_filter)BPF_STMT(code, operand);
    return &filter->code[filter->length++];
}

static uint32_t distance_from(const struct builder *builder, const struct sock_filter *jump)
{
    return (uint32_t)(builder->filter->code + builder->filter->length - jump - 1);
}

static uint8_t short_distance_from(struct builder *builder, const struct sock_filter *jump)
{
    builder->overflow |= distance_from(builder, jump) > UINT8_MAX;
    return (uint8_t)distance_from(builder, jump);
}

/* Returns whether the rule has tests, so that the next one can be reached. */
static bool emit_rule(struct builder *builder, const struct filter_rule *rule)
{
    struct sock_filter *jumps[FILTER_TESTS] = {0};
    for (size_t i = 0; i < FILTER_TESTS; i++) {
        const struct filter_test *test = &rule->tests[i];
        if (!test->comparison)
            continue;
        const uint32_t offset = 8u * test->argument + (is_high(test) ? 4 : 0); /* little-endian */
        emit(builder, BPF_LD | BPF_W | BPF_ABS,
             (uint32_t)offsetof(struct seccomp_data, args) + offset);
        if (test->mask != UINT32_MAX)
            emit(builder, BPF_ALU | BPF_AND | BPF_K, test->mask);
        jumps[i] = emit(builder, BPF_JMP | BPF_JEQ | BPF_K, test->value);
    }
    emit(builder, BPF_RET | BPF_K, rule->action);
    bool conditional = false;
    for (size_t i = 0; i < FILTER_TESTS; i++) {
        if (!jumps[i])
            continue;
        uint8_t *on_failure = wants_equal(&rule->tests[i]) ? &jumps[i]->jf : &jumps[i]->jt;
        *on_failure = short_distance_from(builder, jumps[i]);
        conditional = true;
    }
    return conditional;
}

static void emit_call(struct builder *builder, int number)
{
    struct sock_filter *other_call = emit(builder, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number);
    bool undecided = true;
    for (size_t i = 0; i < builder->count && undecided; i++) {
        if (builder->rules[i].number == number)
            undecided = emit_rule(builder, &builder->rules[i]);
    }
    if (undecided)
        emit(builder, BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    other_call->jf = short_distance_from(builder, other_call);
}

static void emit_search(struct builder *builder, const int *numbers, size_t count)
{
    if (count < LINEAR_SEARCH_BELOW) {
        for (size_t i = 0; i < count; i++)
            emit_call(builder, numbers[i]);
        emit(builder, BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        return;
    }
    const size_t half = count / 2;
    emit(builder, BPF_JMP | BPF_JGE | BPF_K, (uint32_t)numbers[half])->jf = 1;
    struct sock_filter *to_upper_half = emit(builder, BPF_JMP | BPF_JA, 0);
    emit_search(builder, numbers, half);
    to_upper_half->k = distance_from(builder, to_upper_half);
    emit_search(builder, numbers + half, count - half);
}

int filter_build(const struct filter_rule *rules, size_t count, bool closed, struct filter *out)
{
    bool named[MAX_NUMBERS] = {0};
    for (size_t i = 0; i < count; i++) {
        if (rules[i].number < MAX_NUMBERS)
            named[rules[i].number] = true;
    }
    int numbers[MAX_NUMBERS];
    size_t number_count = 0;
    for (int number = 0; number < MAX_NUMBERS; number++) {
        if (named[number])
            numbers[number_count++] = number;
    }

    struct builder builder = {rules, count, out, false};
    const uint32_t unknown = closed ? SECCOMP_RET_ERRNO | ENOSYS : SECCOMP_RET_ALLOW;
    out->length = 0;
    emit(&builder, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch));
    emit(&builder, BPF_JMP | BPF_JEQ | BPF_K, NATIVE_AUDIT_ARCH)->jt = 1;
    emit(&builder, BPF_RET | BPF_K, unknown);
    emit(&builder, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    emit(&builder, BPF_JMP | BPF_JGE | BPF_K, MAX_NUMBERS)->jf = 1; /* x32's numbers too */
    emit(&builder, BPF_RET | BPF_K, unknown);
    emit_search(&builder, numbers, number_count);
    return builder.overflow ? -E2BIG : 0;
}

int filter_install(const struct filter *filter)
{
    const struct sock_fprog program = {filter->length, (struct sock_filter *)filter->code};
    /* Without WAIT_KILLABLE_RECV a signal would restart a call that the helper has performed. */
    const unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | FILTER_FLAG_WAIT_KILLABLE_RECV;
    return (int)OR_ERRNO(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}
