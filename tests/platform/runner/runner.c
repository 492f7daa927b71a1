/* Runs each unit test in a process of its own. See the header beside this file. */
#include "tests/platform/runner/criterion/criterion.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/platform/runner/criterion/redirect.h"

/* Statuses that no test would exit with by accident. */
enum {
    STATUS_PASSED = 90,
    STATUS_FAILED,
    STATUS_SKIPPED,
};

static struct runner_test *tests;
static const struct runner_test *running[2]; /* the suite, and the test */
static bool failed;
static FILE *captured;

void cr_redirect_stderr(void)
{
    captured = tmpfile();
    cr_assert(captured && dup2(fileno(captured), STDERR_FILENO) >= 0);
}

FILE *cr_get_redirected_stderr(void)
{
    rewind(captured);
    return captured;
}

void runner_add(struct runner_test *test)
{
    test->next = tests;
    tests = test;
}

void runner_fail(const char *file, int line, const char *condition)
{
    printf("%s:%d: failed: %s\n", file, line, condition);
    failed = true;
}

void runner_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (vprintf(format, arguments) > 0)
        putchar('\n');
    va_end(arguments);
}

static _Noreturn void finish(int status)
{
    for (size_t i = 2; i-- > 0;) {
        const struct runner_test *ending = running[i];
        running[i] = NULL;
        if (ending && ending->fini)
            ending->fini();
    }
    _exit(failed ? STATUS_FAILED : status);
}

void runner_end(void)
{
    finish(STATUS_PASSED);
}

void runner_skip(void)
{
    finish(STATUS_SKIPPED);
}

static _Noreturn void perform(const struct runner_test *test)
{
    for (const struct runner_test *suite = tests; suite; suite = suite->next) {
        if (!suite->name && strcmp(suite->suite, test->suite) == 0)
            running[0] = suite;
    }
    running[1] = test;
    alarm(600);
    for (size_t i = 0; i < 2; i++) {
        if (running[i] && running[i]->init)
            running[i]->init();
    }
    test->body();
    runner_end();
}

static int outcome_of(const struct runner_test *test)
{
    const pid_t child = fork();
    if (child == 0)
        perform(test);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status))
        return STATUS_FAILED;
    if (WEXITSTATUS(status) == STATUS_SKIPPED)
        return STATUS_SKIPPED;
    const int wanted = test->exit_code ? test->exit_code : STATUS_PASSED;
    return WEXITSTATUS(status) == wanted ? STATUS_PASSED : STATUS_FAILED;
}

int main(void)
{
    unsigned counts[3] = {0};
    (void)setvbuf(stdout, NULL, _IONBF, 0);
    for (const struct runner_test *test = tests; test; test = test->next) {
        if (!test->name)
            continue;
        const int outcome = outcome_of(test);
        counts[outcome - STATUS_PASSED]++;
        if (outcome != STATUS_PASSED)
            printf("%s: %s/%s\n", outcome == STATUS_FAILED ? "FAILED" : "skipped", test->suite,
                   test->name);
    }
    printf("%u passed, %u failed, %u skipped\n", counts[0], counts[1], counts[2]);
    return counts[0] > 0 && counts[1] == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
