/* Socket calls that a script cannot make. Usage: net COMMAND IPV4_ADDRESS PORT */
#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 3000
#define CONNECTIONS 500

static struct sockaddr_in target;

static int report(long result)
{
    puts(result < 0 ? strerror(errno) : "ok");
    return result < 0;
}

/* One half of the address's pointer is zero, which a filter could take for no address. */
static int send_from(uintptr_t place)
{
    void *page = mmap((void *)place, 4096, PROT_READ | PROT_WRITE, // NOLINT(performance-*)
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (page == MAP_FAILED)
        return report(-1);
    memcpy(page, &target, sizeof(target));
    return report(sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, page, sizeof(target)));
}

static int send_low(void)
{
    return send_from((uintptr_t)1 << 28);
}

static int send_high(void)
{
    return send_from((uintptr_t)1 << 33);
}

/* IPv4 sends to such an address as if it had a family. */
static int send_unspecified(void)
{
    target.sin_family = AF_UNSPEC;
    return send_low();
}

static struct msghdr addressed_message(void)
{
    static struct iovec part = {"x", 1};
    return (struct msghdr){
        .msg_name = &target, .msg_namelen = sizeof(target), .msg_iov = &part, .msg_iovlen = 1};
}

static int send_batch(void)
{
    struct mmsghdr batch[] = {{.msg_hdr = addressed_message()}, {.msg_hdr = addressed_message()}};
    const int count = sendmmsg(socket(AF_INET, SOCK_DGRAM, 0), batch, 2, 0);
    return report(count == 2 && batch[1].msg_len == 1 ? 0 : -1);
}

static int stream_pair[2], datagram, swapped;

static void *swap_descriptors(void *unused)
{
    for (char drain[256];;) {
        dup2(datagram, swapped);
        recv(stream_pair[1], drain, sizeof(drain), MSG_DONTWAIT);
        dup2(stream_pair[0], swapped);
    }
    return unused;
}

/* The descriptor is a harmless connection at one moment and a UDP socket the next. */
static int send_while_swapping(void)
{
    socketpair(AF_UNIX, SOCK_SEQPACKET, 0, stream_pair);
    datagram = socket(AF_INET, SOCK_DGRAM, 0);
    swapped = dup(datagram);
    pthread_t thread;
    pthread_create(&thread, NULL, swap_descriptors, NULL);
    const struct msghdr message = addressed_message();
    for (int i = 0; i < ROUNDS; i++)
        sendmsg(swapped, &message, MSG_DONTWAIT);
    return report(0);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Makes short HTTP requests one after another, and prints the seconds that they took. */
static int request_many(void)
{
    static const char request[] = "GET / HTTP/1.0\r\n\r\n";
    const double start = now();
    for (int i = 0; i < CONNECTIONS; i++) {
        const int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (fd < 0 || connect(fd, (struct sockaddr *)&target, sizeof(target)) < 0 ||
            write(fd, request, strlen(request)) < 0)
            return report(-1);
        for (char response[4096]; read(fd, response, sizeof(response)) > 0;)
            continue;
        close(fd);
    }
    printf("%.4f\n", now() - start);
    return 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } commands[] = {
        {"send-low", send_low},
        {"send-high", send_high},
        {"send-unspec", send_unspecified},
        {"send-batch", send_batch},
        {"swap", send_while_swapping},
        {"requests", request_many},
    };
    if (argc != 4 || inet_pton(AF_INET, argv[2], &target.sin_addr) != 1)
        return 2;
    target.sin_family = AF_INET;
    target.sin_port = htons((uint16_t)strtol(argv[3], NULL, 10));
    for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run();
    }
    return 2;
}
