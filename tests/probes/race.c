/* Writes to a name while another thread keeps changing what it means, and prints how many calls
 * succeeded and how many were refused. Usage: race argument|symlink|directory ALLOWED DENIED COUNT
 * In the last mode ALLOWED and DENIED are directories that each hold "file". */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXCHANGE 2

static char name[PATH_MAX];
static const char *choices[2];
static atomic_bool finished;

static void *flip_argument(void *unused)
{
    for (unsigned turn = 0; !finished; turn++) {
        const char *choice = choices[turn % 2];
        for (size_t i = 0; i <= strlen(choice); i++)
            ((volatile char *)name)[i] = choice[i];
        for (volatile int pause = 0; pause < 200; pause++)
            ;
    }
    return unused;
}

static void *swap_links(void *unused)
{
    while (!finished)
        syscall(SYS_renameat2, AT_FDCWD, "one", AT_FDCWD, "two", EXCHANGE);
    return unused;
}

static int touch(long turn)
{
    if (turn % 4 == 0)
        return chmod(name, 0640);
    if (turn % 4 == 1)
        return truncate(name, 0);
    const int fd = open(name, turn % 4 == 2 ? O_WRONLY : O_RDONLY | O_TRUNC);
    if (fd < 0)
        return -1;
    (void)!write(fd, "x", 1);
    return close(fd);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    choices[0] = argv[2];
    choices[1] = argv[3];
    const int flips = strcmp(argv[1], "argument") == 0;
    if (!flips && (symlink(choices[0], "one") < 0 || symlink(choices[1], "two") < 0))
        return 2;
    (void)snprintf(name, sizeof(name), "%s", strcmp(argv[1], "directory") ? "one" : "one/file");
    pthread_t thread;
    pthread_create(&thread, NULL, flips ? flip_argument : swap_links, NULL);
    long succeeded = 0;
    long refused = 0;
    for (long turn = strtol(argv[4], NULL, 10); turn > 0; turn--) {
        if (touch(turn) == 0)
            succeeded++;
        else
            refused += errno == EACCES;
    }
    finished = 1;
    pthread_join(thread, NULL);
    printf("%ld %ld\n", succeeded, refused);
    return 0;
}
