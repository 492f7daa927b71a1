#include "tools/netd/exchange.h"

#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

struct exchange {
    struct stream *client, *server;
};

static bool pass_bytes(struct stream *from, const struct stream *to, uint64_t count)
{
    while (count > 0) {
        if (from->length == 0 && stream_fill(from) <= 0)
            return false;
        const size_t part = count < from->length ? (size_t)count : from->length;
        if (send_all(to->fd, from->data, part) < 0)
            return false;
        stream_drop(from, part);
        count -= part;
    }
    return true;
}

/* The next line, without its CRLF. It stays in the buffer. */
static bool await_line(struct stream *stream, struct span *line)
{
    const char *end;
    while (!(end = memchr(stream->data, '\n', stream->length))) {
        if (stream_fill(stream) <= 0)
            return false;
    }
    if (end == stream->data || end[-1] != '\r')
        return false;
    *line = (struct span){stream->data, (size_t)(end - 1 - stream->data)};
    return true;
}

/* Trailers are dropped, as a proxy may. */
static bool pass_chunks(struct stream *client, const struct stream *server)
{
    struct span line;
    uint64_t size;
    do {
        if (!await_line(client, &line) || !http_parse_chunk_size(line, &size) ||
            !pass_bytes(client, server, line.length + 2 + size))
            return false;
        do {
            if (!await_line(client, &line) || (size > 0 && line.length > 0))
                return false;
            stream_drop(client, line.length + 2);
        } while (line.length > 0);
    } while (send_all(server->fd, "\r\n", 2) == 0 && size > 0);
    return size == 0;
}

void exchange_pass_response(struct stream *server, const struct stream *client)
{
    pass_bytes(server, client, UINT64_MAX);
}

static void *respond(void *argument)
{
    const struct exchange *exchange = argument;
    exchange_pass_response(exchange->server, exchange->client);
    shutdown(exchange->client->fd, SHUT_WR);
    shutdown(exchange->server->fd, SHUT_RDWR);
    return NULL;
}

void exchange_run(struct stream *client, struct stream *server, const struct http_request *request)
{
    /* The response may start before the body ends, as with "100 Continue". */
    struct exchange exchange = {client, server};
    pthread_t responder;
    if (pthread_create(&responder, NULL, respond, &exchange) != 0)
        return;
    const bool whole = request->chunked ? pass_chunks(client, server)
                                        : pass_bytes(client, server, request->content_length);
    /* Some servers give up on a half-closed connection, so wait for the client's next move. */
    if (whole && client->length == 0)
        stream_fill(client);
    shutdown(server->fd, SHUT_WR);
    pthread_join(responder, NULL);
}
