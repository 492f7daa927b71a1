/* Makes seeded random changes, from several processes, in and between the given directories. It
 * prints one line when they have started. Usage: wreck SEED COUNT PROCESSES DIRECTORY... */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PICK(array) (array)[below(sizeof(array) / sizeof((array)[0]))]

static uint64_t state;
static char **roots;
static unsigned root_count;
static int held = -1; /* opened for reading, so its file may be changed after it is removed */

static unsigned below(size_t limit)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)((state >> 33) % limit);
}

struct path {
    char text[512];
};

static struct path random_path(void)
{
    struct path path;
    size_t length = (size_t)snprintf(path.text, 500, "%s", roots[below(2) ? 0 : below(root_count)]);
    for (unsigned names = 1 + below(3); names > 0 && length < 500; names--)
        length += (size_t)snprintf(path.text + length, 3, "/%c", 'a' + (int)below(4));
    return path;
}

static long scribble(const char *path)
{
    static const int ways[] = {0, O_TRUNC, O_APPEND, O_CREAT, O_CREAT | O_TRUNC};
    const int fd = open(path, O_WRONLY | O_NONBLOCK | PICK(ways), 0644);
    return fd < 0 ? -1 : write(fd, &state, 1 + below(sizeof(state))) * close(fd);
}

static long change(const char *path, const char *other)
{
    static const char *const targets[] = {"a", "b", "c/d", "missing"};
    static const mode_t modes[] = {0755, 0700, 0755, 0775, 0555, 0300, 0};
    const struct timespec times[2] = {{below(1000), 0}, {below(1000), 5}};
    char link[32];
    (void)snprintf(link, sizeof(link), "/proc/self/fd/%d", held);
    switch (below(20)) {
    case 0:
    case 1:
        return mkdir(path, 0755);
    case 2:
        return below(4) ? symlink(PICK(targets), path) : mkfifo(path, 0640);
    case 3:
    case 4:
    case 5:
        return remove(path);
    case 6:
    case 7:
    case 8:
    case 9:
        return syscall(SYS_renameat2, AT_FDCWD, path, AT_FDCWD, other, below(3));
    case 10:
    case 11:
        return linkat(AT_FDCWD, below(3) ? path : link, AT_FDCWD, other, AT_SYMLINK_FOLLOW);
    case 12:
        return chmod(below(3) ? path : link, PICK(modes));
    case 13:
        return utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
    case 14:
        return truncate(below(2) ? path : link, below(20));
    case 15:
        close(held);
        held = open(path, O_RDONLY | O_NONBLOCK);
        return below(2) ? unlink(path) : 0;
    case 16:
        return scribble(link);
    default:
        return scribble(path);
    }
}

int main(int argc, char **argv)
{
    if (argc < 5)
        return 2;
    roots = argv + 4;
    root_count = (unsigned)argc - 4;
    for (long process = strtol(argv[3], NULL, 10); process > 0; process--) {
        state = strtoull(argv[1], NULL, 10) * 100 + (uint64_t)process;
        if (fork() != 0)
            continue;
        /* ENOSYS says that the monitor is gone. */
        for (long left = strtol(argv[2], NULL, 10); left > 0; left--) {
            const struct path path = random_path(), other = random_path();
            if (change(path.text, other.text) < 0 && errno == ENOSYS)
                break;
        }
        return 0;
    }
    puts("started");
    (void)fflush(stdout);
    while (wait(NULL) > 0)
        ;
    return 0;
}
