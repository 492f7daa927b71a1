/* Makes and removes a file as fast as it can, in several processes at once, each in a directory of
 * its own, and prints how many calls each got through. Usage: churn PROCESSES SECONDS */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int churn(long number, double until)
{
    char name[32];
    (void)snprintf(name, sizeof(name), "churn%ld", number);
    if ((mkdir(name, 0700) < 0 && errno != EEXIST) || chdir(name) < 0)
        return 1;
    long calls = 0;
    for (; now() < until; calls += 2) {
        if (close(open(name, O_WRONLY | O_CREAT | O_EXCL, 0600)) < 0 || unlink(name) < 0)
            return 1;
    }
    return printf("%ld\n", calls) < 0;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    const double until = now() + strtod(argv[2], NULL);
    for (long number = strtol(argv[1], NULL, 10); number > 0; number--) {
        if (fork() == 0)
            return churn(number, until);
    }
    int failures = 0;
    for (int status = 0; wait(&status) > 0;)
        failures |= status;
    return failures != 0;
}
