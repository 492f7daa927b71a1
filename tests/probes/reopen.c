/* Usage: reopen PATH COUNT. Opens PATH for reading COUNT times; exits 1 at the first failure. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    for (long left = strtol(argv[2], NULL, 10); left > 0; left--) {
        const int fd = open(argv[1], O_RDONLY);
        if (fd < 0)
            return 1;
        close(fd);
    }
    return 0;
}
