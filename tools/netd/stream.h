/* Blocking work on connected sockets, each job on a thread of its own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Also the most that a request's head or a TLS ClientHello may take. */
#define STREAM_BUFFER_SIZE 65536

/* A connection, and what has been read from it but not passed on yet. */
struct stream {
    int fd;
    size_t length;
    char data[STREAM_BUFFER_SIZE];
};

/* Reads more. Returns the count, 0 at the end, or a negative errno (-ENOBUFS when full). */
long stream_fill(struct stream *stream);
void stream_drop(struct stream *stream, size_t count);

/* Returns 0 or a negative errno, and never raises SIGPIPE. */
int send_all(int fd, const void *data, size_t length);

/* Copies both ways, buffered bytes first, until both have ended. There is no time limit. */
void streams_join(struct stream *a, struct stream *b);

/* Makes close() reset the connection, so that the peer cannot mistake it for a proper end. */
void reset_on_close(int fd);

/* Runs `job` on a detached thread. Returns 0 or a negative errno. */
int start_job(void *(*job)(void *), void *argument);

/* The next connection, or a negative errno if the listener is broken. Outlasts shortages. */
int accept_next(int listener);
