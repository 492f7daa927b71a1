#include "tools/monitor/net/held.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <uthash.h>

#include "policy/base/clock.h"
#include "policy/base/listing.h"
#include "policy/base/lock.h"
#include "tools/monitor/server.h"

#define SWEEP_INTERVAL_MS 500
#define SWEEP_AFTER_SOCKETS 128
#define PROC_PATH_SIZE 64

struct held {
    uint64_t inode; /* of the socket that the caller has */
    int real;
    struct standin *standin;
    unsigned misses; /* sweeps in a row that found no holder */
    UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER;
static struct held *table;
static unsigned count_after_sweep;
static int events = -1;

static struct held *find(uint64_t inode)
{
    struct held *held;
    HASH_FIND(hh, table, &inode, sizeof(inode), held);
    return held;
}

static void drop(struct held *held)
{
    HASH_DEL(table, held); // NOLINT(clang-analyzer-core.NullDereference): it is in the table
    epoll_ctl(events, EPOLL_CTL_DEL, held->real, NULL);
    if (held->standin) {
        standin_pump(held->standin, held->real);
        standin_free(held->standin);
    }
    close(held->real);
    free(held);
}

/* Reads the link and not its target, which could lie on a file system that hangs. */
static int read_socket_inode(int directory, const char *link, uint64_t *inode)
{
    static const char prefix[] = "socket:[";
    char target[PROC_PATH_SIZE] = "";
    if (readlinkat(directory, link, target, sizeof(target) - 1) < 0)
        return errno == ENOENT ? -EBADF : -errno;
    if (strncmp(target, prefix, strlen(prefix)) != 0)
        return -ENOTSOCK;
    *inode = strtoull(target + strlen(prefix), NULL, 10);
    return 0;
}

static void mark_holdings(long pid)
{
    char path[PROC_PATH_SIZE];
    snprintf(path, sizeof(path), "/proc/%ld/fd", pid);
    AUTO_LISTING descriptors = opendir(path);
    FOR_EACH_ENTRY(entry, descriptors) {
        uint64_t inode = 0;
        const int result = read_socket_inode(dirfd(descriptors), entry->d_name, &inode);
        if (result == -EACCES) /* a process outside the sandbox */
            break;
        struct held *held = result == 0 ? find(inode) : NULL;
        if (held)
            held->misses = 0;
    }
}

/* A socket on its way to another process has no holder for a moment, hence `patience`. */
static bool sweep(unsigned patience)
{
    AUTO_LISTING processes = table ? opendir("/proc") : NULL;
    if (!processes)
        return false;
    struct held *held, *next;
    HASH_ITER(hh, table, held, next)
        held->misses++;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        const long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != getpid())
            mark_holdings(pid);
    }
    const unsigned before = HASH_COUNT(table);
    HASH_ITER(hh, table, held, next) {
        if (held->misses > patience)
            drop(held);
    }
    count_after_sweep = HASH_COUNT(table);
    return count_after_sweep < before;
}

bool held_sweep(void)
{
    HOLD(&lock);
    return sweep(0);
}

static bool is_settled(int fd)
{
    struct socket_name peer = {.length = sizeof(peer.storage)};
    return getpeername(fd, &peer.any, &peer.length) == 0 ||
           socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN) > 0;
}

static void *keep(void *unused)
{
    for (int64_t swept = clock_now(CLOCK_MONOTONIC);;) {
        struct epoll_event event;
        const bool ready = epoll_wait(events, &event, 1, SWEEP_INTERVAL_MS) == 1;
        pthread_mutex_lock(&lock);
        struct held *held = ready ? find(event.data.u64) : NULL;
        if (held && held->standin)
            standin_pump(held->standin, held->real);
        else if (held && is_settled(held->real))
            drop(held);
        if (clock_now(CLOCK_MONOTONIC) - swept >= SWEEP_INTERVAL_MS * MILLISECOND) {
            sweep(1);
            swept = clock_now(CLOCK_MONOTONIC);
        }
        while (!table)
            pthread_cond_wait(&not_empty, &lock);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static int start_keeper(void)
{
    if (events >= 0)
        return 0;
    events = OR_ERRNO(epoll_create1(EPOLL_CLOEXEC));
    const int result = events < 0 ? events : server_start_thread(keep, NULL);
    if (result < 0) {
        cleanup_close(&events);
        events = -1;
    }
    return result;
}

static int watch(int fd, uint64_t inode, uint32_t wanted)
{
    struct epoll_event event = {.events = wanted | EPOLLET, .data.u64 = inode};
    return OR_ERRNO(epoll_ctl(events, EPOLL_CTL_ADD, fd, &event));
}

static long give(struct call *call, struct held *held, bool close_on_exec)
{
    const int given = held->standin ? held->standin->callers_end : held->real;
    struct stat status = {0};
    long result = OR_ERRNO(fstat(given, &status));
    held->inode = status.st_ino;
    HASH_ADD(hh, table, inode, sizeof(held->inode), held);
    result = result ?: start_keeper();
    if (result == 0 && held->standin)
        result = watch(held->real, held->inode, EPOLLIN);
    if (result == 0 && held->standin)
        result = watch(held->standin->our_end, held->inode, EPOLLIN | EPOLLOUT);
    result = result ?: call_return_fd(call, given, close_on_exec);
    if (result != CALL_ANSWERED)
        drop(held);
    pthread_cond_signal(&not_empty);
    return result;
}

long held_give(struct call *call, int real, bool needs_standin, bool close_on_exec)
{
    struct standin *standin = NULL;
    const int made = needs_standin ? standin_make(real, &standin) : 0;
    if (made < 0) {
        close(real);
        return made;
    }
    struct held *held = must_allocate(sizeof(*held));
    *held = (struct held){.real = real, .standin = standin};
    HOLD(&lock); /* No sweep may come between the entry and its holder. */
    if (HASH_COUNT(table) >= count_after_sweep + SWEEP_AFTER_SOCKETS)
        sweep(1);
    return give(call, held, close_on_exec);
}

int held_take(pid_t tid, int number, ino_t *inode, int *standin)
{
    char link[PROC_PATH_SIZE];
    snprintf(link, sizeof(link), "/proc/%d/fd/%d", tid, number);
    uint64_t key = 0;
    RETURN_IF_ERROR(read_socket_inode(AT_FDCWD, link, &key));
    HOLD(&lock);
    struct held *held = find(key);
    int result = held ? 0 : SOCKET_NOT_HELD;
    if (held && held->standin) {
        standin_pump(held->standin, held->real); /* What was written earlier goes first. */
        result = *standin = OR_ERRNO(fcntl(held->standin->callers_end, F_DUPFD_CLOEXEC, 0));
    }
    if (held && result >= 0) {
        held->misses = 0;
        *inode = key;
        result = OR_ERRNO(fcntl(held->real, F_DUPFD_CLOEXEC, 0));
    }
    return result;
}

void held_release(const struct caller_socket *socket)
{
    if (!socket->held_inode || socket->standin >= 0 || socket->kind == SOCKET_ROUTE)
        return;
    HOLD(&lock);
    struct held *held = find(socket->held_inode);
    if (held && is_settled(held->real))
        drop(held);
    else if (held)
        watch(held->real, held->inode, EPOLLOUT);
}

void held_find_sender(const struct caller_socket *socket, bool peeked, struct socket_name *out)
{
    HOLD(&lock);
    const struct held *held = find(socket->held_inode);
    out->length = 0;
    if (held && held->standin)
        standin_find_sender(held->standin, peeked, out);
}
