/* The part of Criterion's interface that the unit tests use, for targets where Criterion cannot
 * run: Debian has none for musl, and it executes itself again, which qemu-user cannot follow. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct runner_test {
    const char *suite;
    const char *name; /* NULL for a suite's own settings */
    void (*body)(void);
    void (*init)(void);
    void (*fini)(void);
    double timeout;
    int exit_code;
    struct runner_test *next;
};

void runner_add(struct runner_test *test);
void runner_fail(const char *file, int line, const char *condition);
void runner_note(const char *format, ...);
_Noreturn void runner_end(void);
_Noreturn void runner_skip(void);

#define RUNNER_ADD(id, ...)                                        \
    __attribute__((constructor)) static void runner_add_##id(void) \
    {                                                              \
        static struct runner_test test = {__VA_ARGS__};            \
        runner_add(&test);                                         \
    }
#define TestSuite(group, ...)                       \
    RUNNER_ADD(group, .suite = #group, __VA_ARGS__) \
    struct runner_test
#define Test(group, title, ...)                                                                  \
    static void test_##group##_##title(void);                                                    \
    RUNNER_ADD(group##_##title, .suite = #group, .name = #title, .body = test_##group##_##title, \
               __VA_ARGS__)                                                                      \
    static void test_##group##_##title(void)

#define RUNNER_CHECK(then, condition, ...)               \
    do {                                                 \
        if (!(condition)) {                              \
            runner_fail(__FILE__, __LINE__, #condition); \
            runner_note("" __VA_ARGS__);                 \
            then;                                        \
        }                                                \
    } while (0)
#define cr_assert(...) RUNNER_CHECK(runner_end(), __VA_ARGS__)
#define cr_expect(...) RUNNER_CHECK((void)0, __VA_ARGS__)
#define cr_skip_test(...) (runner_note("" __VA_ARGS__), runner_skip())

#define cr_assert_fail(...) cr_assert(false, __VA_ARGS__)
#define cr_assert_not(a, ...) cr_assert(!(a), __VA_ARGS__)
#define cr_assert_null(a, ...) cr_assert((a) == NULL, __VA_ARGS__)
#define cr_assert_not_null(a, ...) cr_assert((a) != NULL, __VA_ARGS__)
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b), __VA_ARGS__)
#define cr_assert_leq(a, b, ...) cr_assert((a) <= (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b), __VA_ARGS__)
#define cr_assert_geq(a, b, ...) cr_assert((a) >= (b), __VA_ARGS__)
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0, __VA_ARGS__)
#define cr_assert_str_neq(a, b, ...) cr_assert(strcmp(a, b) != 0, __VA_ARGS__)
#define cr_assert_str_empty(a, ...) cr_assert(*(a) == 0, __VA_ARGS__)
#define cr_assert_arr_eq(a, b, size, ...) cr_assert(memcmp(a, b, size) == 0, __VA_ARGS__)

#define cr_expect_fail(...) cr_expect(false, __VA_ARGS__)
#define cr_expect_not(a, ...) cr_expect(!(a), __VA_ARGS__)
#define cr_expect_null(a, ...) cr_expect((a) == NULL, __VA_ARGS__)
#define cr_expect_not_null(a, ...) cr_expect((a) != NULL, __VA_ARGS__)
#define cr_expect_eq(a, b, ...) cr_expect((a) == (b), __VA_ARGS__)
#define cr_expect_neq(a, b, ...) cr_expect((a) != (b), __VA_ARGS__)
#define cr_expect_lt(a, b, ...) cr_expect((a) < (b), __VA_ARGS__)
#define cr_expect_leq(a, b, ...) cr_expect((a) <= (b), __VA_ARGS__)
#define cr_expect_gt(a, b, ...) cr_expect((a) > (b), __VA_ARGS__)
#define cr_expect_geq(a, b, ...) cr_expect((a) >= (b), __VA_ARGS__)
#define cr_expect_str_eq(a, b, ...) cr_expect(strcmp(a, b) == 0, __VA_ARGS__)
#define cr_expect_str_neq(a, b, ...) cr_expect(strcmp(a, b) != 0, __VA_ARGS__)
#define cr_expect_str_empty(a, ...) cr_expect(*(a) == 0, __VA_ARGS__)
#define cr_expect_arr_eq(a, b, size, ...) cr_expect(memcmp(a, b, size) == 0, __VA_ARGS__)
