/* Parts that are not there yet refuse to work. */
#include <errno.h>

#include "tools/cli/cli.h"
#include "tools/helper/net/net.h"
#include "tools/helper/traps.h"
#include "tools/log/message.h"

#define PENDING(name)                                     \
    __attribute__((weak)) int name(int argc, char **argv) \
    {                                                     \
        (void)argc;                                       \
        say("%s is not implemented yet", argv[0]);        \
        return EXIT_GUARD_FAILED;                         \
    }
PENDING(command_trace)
PENDING(command_learn)
PENDING(command_report)
PENDING(command_config)

static const struct trap rows[] = {{SYSCALL(socket), .error = EACCES}};
__attribute__((weak)) const struct trap_table net_traps = {rows, 1};

__attribute__((weak)) int net_prepare(struct session *session, struct strings *environment)
{
    return session && environment ? 0 : -EINVAL;
}

__attribute__((weak)) void net_start(struct session *session)
{
    (void)session;
}
