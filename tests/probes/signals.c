/* How file calls and signals mix. Usage: signals interrupt|restart FIFO, or signals storm COUNT */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

static void announce(int number)
{
    (void)number;
    (void)!write(STDOUT_FILENO, "signal\n", 7);
}

static void ignore(int number)
{
    (void)number;
}

static void set_alarm(void (*handler)(int), int flags, long first, long interval)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, interval}, {0, first}}, NULL);
}

/* A call that was done twice would fail with EEXIST or ENOENT. */
static int storm(long count)
{
    long interrupted = 0;
    long wrong = 0;
    set_alarm(ignore, 0, 200, 200);
    for (long step = 0; step < 4 * count;) {
        const int result = step % 4 == 0   ? mkdir("d", 0755)
                           : step % 4 == 1 ? open("d/f", O_WRONLY | O_CREAT | O_EXCL, 0644)
                           : step % 4 == 2 ? unlink("d/f")
                                           : rmdir("d");
        if (result < 0 && errno == EINTR) {
            interrupted++;
            continue;
        }
        wrong += result < 0 || (step % 4 == 1 && (result <= STDERR_FILENO || close(result) < 0));
        step++;
    }
    set_alarm(ignore, 0, 0, 0);
    printf("%ld %ld\n", interrupted, wrong);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    if (strcmp(argv[1], "storm") == 0)
        return storm(strtol(argv[2], NULL, 10));
    set_alarm(announce, strcmp(argv[1], "restart") == 0 ? SA_RESTART : 0, 200000, 0);
    const int fd = open(argv[2], O_WRONLY);
    (void)(fd < 0 ? printf("%d\n", errno) : printf("ok\n"));
    return 0;
}
