#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/cleanup.h"
#include "policy/base/text.h"
#include "policy/match/decide.h"
#include "tools/cli/commands.h"
#include "tools/cli/locate.h"

/* Otherwise a file of ours could become stderr. They are closed again when the command starts. */
static void hold_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR | O_CLOEXEC);
    }
}

/* `agentguard NAME` ran the program NAME before there was such a command, and still does, unless a
 * sandbox could have written it. */
static bool yields_to_program(const char *name)
{
    static const char *const first[] = {"run", "trace", "learn",  "report",
                                        "why", "allow", "config", "doctor"};
    AUTO_FREE char *found =
        ANY_OF(word, first, strcmp(word, name) == 0) ? NULL : locate_program(name);
    AUTO_FREE char *link = found && access(found, X_OK) == 0 ? locate_output(found) : NULL;
    AUTO_FREE char *program = link ? realpath(link, NULL) : NULL;
    CLEANUP(policy_done) struct policy policy = {0};
    if (!program || policy_load(&(struct policy_request){0}, &policy) < 0 ||
        decide_path(policy.image, POLICY_WRITE, link).allowed ||
        decide_path(policy.image, POLICY_WRITE, program).allowed)
        return false;
    say("running %s; for agentguard's own command: agentguard --own %s", link, name);
    return true;
}

int main(int argc, char **argv)
{
    hold_standard_descriptors();
    if (argc < 2) {
        print_usage(commands, stderr);
        return EXIT_GUARD_FAILED;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0)
        return puts("agentguard " AGENTGUARD_VERSION) < 0;
    if (strcmp(argv[1], "--complete") == 0 && argc > 2) {
        print_completions(argv + 2);
        return 0;
    }
    int length = 0;
    const bool own = strcmp(argv[1], "--own") == 0;
    const struct command *command = command_find(argv + 1 + own, &length);
    if (length > 0 && own) {
        length++;
    } else if (length > 0 && yields_to_program(argv[1])) {
        command = commands;
        length = 0;
    }
    CLEANUP(options_done) struct options options = {0};
    if (options_parse(argc - length, argv + length, command, &options) < 0)
        return EXIT_GUARD_FAILED;
    if (options.help)
        print_usage(command, stdout);
    const int status = options.help ? 0 : command->run(&options);
    return fflush(stdout) == 0 && !ferror(stdout)
               ? status
               : GIVE_UP("cannot write the %s: %s",
                         command->run == command_report ? "report" : "output", strerror(errno));
}
