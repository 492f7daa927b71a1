#include "shim/state.h"

#include <errno.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

void notice_write(const char *line, size_t length)
{
    struct termios settings;
    if (tcgetattr(STDERR_FILENO, &settings) == 0 && !(settings.c_lflag & ICANON))
        return;
    /* A line that the program never wrote must not block it, or end it with SIGPIPE. */
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&output, 1, 0) == 0 || output.revents & (POLLERR | POLLHUP))
        return;
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR)
        continue;
}
