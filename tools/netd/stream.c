#include "tools/netd/stream.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "policy/base/cleanup.h"

#define JOB_STACK_SIZE ((size_t)512 << 10)
#define SHORTAGE_PAUSE_MS 50

long stream_fill(struct stream *stream)
{
    if (stream->length == sizeof(stream->data))
        return -ENOBUFS;
    long count;
    do {
        count = OR_ERRNO(recv(stream->fd, stream->data + stream->length,
                              sizeof(stream->data) - stream->length, 0));
    } while (count == -EINTR);
    if (count > 0)
        stream->length += (size_t)count;
    return count;
}

void stream_drop(struct stream *stream, size_t count)
{
    stream->length -= count;
    memmove(stream->data, stream->data + count, stream->length);
}

int send_all(int fd, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        const ssize_t count = send(fd, (const char *)data + done, length - done, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR)
            return -errno;
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

void reset_on_close(int fd)
{
    const struct linger at_once = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

/* Moves what can be moved without waiting. Returns false if the source broke. */
static bool advance(struct stream *from, const struct stream *to, bool *ended)
{
    if (*ended)
        return true;
    if (from->length == 0) {
        const long count = stream_fill(from);
        if (count == 0) {
            *ended = true;
            shutdown(to->fd, SHUT_WR);
        }
        if (count <= 0)
            return count == 0 || count == -EAGAIN;
    }
    const ssize_t sent = send(to->fd, from->data, from->length, MSG_NOSIGNAL);
    if (sent >= 0)
        stream_drop(from, (size_t)sent);
    else if (errno != EAGAIN && errno != EINTR)
        *ended = true; /* What the other side said before it stopped reading is still wanted. */
    return true;
}

void streams_join(struct stream *a, struct stream *b)
{
    struct stream *const sides[] = {a, b};
    bool ended[] = {false, false};
    for (int i = 0; i < 2; i++) {
        fcntl(sides[i]->fd, F_SETFL, O_NONBLOCK);
        setsockopt(sides[i]->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    while (advance(a, b, &ended[0]) && advance(b, a, &ended[1])) {
        if (ended[0] && ended[1])
            return;
        struct pollfd waits[2];
        for (int i = 0; i < 2; i++) {
            if (ended[i])
                waits[i] = (struct pollfd){.fd = -1};
            else if (sides[i]->length > 0)
                waits[i] = (struct pollfd){.fd = sides[1 - i]->fd, .events = POLLOUT};
            else
                waits[i] = (struct pollfd){.fd = sides[i]->fd, .events = POLLIN};
        }
        poll(waits, 2, -1);
    }
    reset_on_close(a->fd);
    reset_on_close(b->fd);
}

int start_job(void *(*job)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, JOB_STACK_SIZE);
    pthread_t thread;
    const int error = pthread_create(&thread, &attributes, job, argument);
    pthread_attr_destroy(&attributes);
    return -error;
}

int accept_next(int listener)
{
    for (;;) {
        const int fd = OR_ERRNO(accept(listener, NULL, NULL));
        if (fd >= 0)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
        if (fd >= 0 || fd == -EBADF || fd == -EINVAL || fd == -ENOTSOCK)
            return fd;
        if (fd != -EINTR && fd != -ECONNABORTED)
            poll(NULL, 0, SHORTAGE_PAUSE_MS);
    }
}
