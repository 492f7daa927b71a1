/* lookup HOST PORT: resolves, connects and prints the server's first words. Tests link it
 * statically against each libc, whose resolvers differ. */
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *list;
    const int error = argc == 3 ? getaddrinfo(argv[1], argv[2], &hints, &list) : EAI_FAIL;
    if (error) {
        puts(error == EAI_NONAME ? "no such name" : gai_strerror(error));
        return 1;
    }
    const int fd = socket(list->ai_family, SOCK_STREAM, 0);
    char banner[64] = "";
    if (connect(fd, list->ai_addr, list->ai_addrlen) < 0 || read(fd, banner, 63) < 0) {
        perror("connect");
        return 1;
    }
    fputs(banner, stdout);
    return 0;
}
