#include "tools/git_broker/outside.h"

#include <fnmatch.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"
#include "policy/base/memory.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/match/decide.h"

#define OUTPUT_LIMIT ((size_t)256 << 20)

static bool is_granted(const struct policy_image *image, const char *path)
{
    /* Another run may have /tmp, if this one has not. */
    return path_is_within(path, "/tmp") || decide_path(image, POLICY_WRITE, path).allowed;
}

bool sandbox_can_write(const struct policy_image *image, const char *path)
{
    char normal[PATH_MAX];
    AUTO_FREE char *resolved = realpath(path, NULL);
    return path_join(normal, sizeof(normal), "/", path) < 0 || is_granted(image, normal) ||
           (resolved && is_granted(image, resolved));
}

static void set_search_path(const struct policy_image *image, const char *name, char *list)
{
    AUTO_FREE char *kept = must_copy("");
    for (const char *item; (item = strsep(&list, ":"));) {
        if (*item == '/' && !sandbox_can_write(image, item)) {
            AUTO_FREE char *before = kept;
            kept = must_format("%s%s%s", before, *before ? ":" : "", item);
        }
    }
    if (*kept)
        setenv(name, kept, 1);
}

static bool matches(const char *patterns, const char *name)
{
    return fnmatch(patterns, name, FNM_EXTMATCH) == 0;
}

void outside_adopt_environment(const struct policy_image *image, char *entries, size_t length)
{
    static const char dropped[] =
        "@(LD_PRELOAD|LD_AUDIT|BASH_ENV|ENV|NODE_OPTIONS|AGENTGUARD*|GIT_*)";
    static const char kept[] = "GIT_@(SSH*|SSL_*|PROXY_*|HTTP_*|ASKPASS|CONFIG_*|COMMITTER_*)";
    for (char *entry = entries, *next = NULL; entry < entries + length; entry = next) {
        next = entry + strlen(entry) + 1;
        const char *name = strsep(&entry, "=");
        if (entry &&
            matches("@(PATH|*LIBRARY_PATH|PYTHONPATH|NODE_PATH|PERL5LIB|RUBYLIB|GIT_EXEC_PATH)",
                    name))
            set_search_path(image, name, entry);
        else if (entry && (!matches(dropped, name) || matches(kept, name)))
            setenv(name, entry, 1);
    }
    setenv("PATH", "/usr/bin:/bin", 0);
    setenv("GIT_TERMINAL_PROMPT", "0", 1);
    setenv("GIT_ALLOC_LIMIT", "2g", 1); /* A small pack can describe a huge object. */
}

bool outside_run(const char *const argv[], int input, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (input != NO_INPUT)
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t child = 0;
    const int error = posix_spawnp(&child, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    int status = -1;
    if (error)
        dprintf(STDERR_FILENO, "agentguard: cannot run %s: %s\n", argv[0], strerror(error));
    else
        (void)TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return status == 0;
}

/* Not a pipe, which an agent or a shared ssh connection that it starts would hold open. */
char *outside_output(const char *const argv[], int input, size_t *length)
{
    AUTO_CLOSE const int output = memfd_create("output", MFD_CLOEXEC);
    struct bytes content = {0};
    if (output >= 0 && outside_run(argv, input, output) && lseek(output, 0, SEEK_SET) == 0)
        (void)read_all(output, OUTPUT_LIMIT, &content);
    if (length)
        *length = content.length;
    return content.data;
}

char *outside_line(const char *const argv[])
{
    char *text = outside_output(argv, NO_INPUT, NULL);
    if (text)
        text[strcspn(text, "\n")] = '\0';
    return text;
}
