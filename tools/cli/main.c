#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/text.h"
#include "tools/cli/cli.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"run", command_run},       {"trace", command_trace},   {"learn", command_learn},
    {"report", command_report}, {"why", command_why},       {"allow", command_allow},
    {"config", command_config}, {"doctor", command_doctor},
};

/* Otherwise a file of ours could become stderr. They are closed again when the command starts. */
static void hold_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR | O_CLOEXEC);
    }
}

int main(int argc, char **argv)
{
    hold_standard_descriptors();
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_GUARD_FAILED;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0)
        return puts("agentguard " AGENTGUARD_VERSION) < 0;
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    }
    argv[0] = "run";
    return command_run(argc, argv);
}
