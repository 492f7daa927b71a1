#include "tools/netd/proxy.h"

#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "policy/base/cleanup.h"
#include "policy/match/explain.h"
#include "tools/netd/exchange.h"
#include "tools/netd/hello.h"

#define DEFAULT_PROXY_PORT 80
#define ADDED_FIELDS_SIZE 512
#define DRAIN_MS 1000
#define CONNECTION_LIMIT 1024 /* at a time; each takes a thread and two descriptors */

struct connection {
    const struct proxy *proxy;
    uint16_t client_port;
    struct http_request request; /* Its spans last until the head is dropped from `client`. */
    char why[EXPLANATION_SIZE];
    struct stream client, server;
};

static _Atomic size_t connection_count; /* of all proxies together */

static void answer(const struct connection *connection, const char *status, const char *body)
{
    char response[EXPLANATION_SIZE + ADDED_FIELDS_SIZE];
    snprintf(response, sizeof(response),
             "HTTP/1.1 %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n"
             "X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n%s",
             status, strlen(body), body);
    send_all(connection->client.fd, response, strlen(response));
}

static void fail(struct connection *connection, const char *status, const char *problem)
{
    snprintf(connection->why, sizeof(connection->why), "agentguard: proxy: %s\n", problem);
    answer(connection, status, connection->why);
}

static bool ask(struct connection *connection, struct proxy_question question)
{
    question.client_port = connection->client_port;
    question.destination.port = connection->request.target.port;
    struct text why = TEXT_IN(connection->why);
    return connection->proxy->permits(connection->proxy, &question, &why);
}

/* `address` is what the target resolved to, or NULL before it has been resolved. */
static bool permits_target(struct connection *connection, const struct address *address)
{
    const struct authority *target = &connection->request.target;
    const struct destination destination = {
        .name = target->is_address ? NULL : target->host,
        .address = target->is_address ? &target->address : address,
    };
    return ask(connection, (struct proxy_question){.destination = destination});
}

/* Connects to the parent or the origin. -EACCES means that the policy refused every address. */
static int dial(struct connection *connection)
{
    const struct proxy *proxy = connection->proxy;
    const struct authority *next = proxy->chained ? &proxy->parent : &connection->request.target;
    struct addrinfo *list;
    if (getaddrinfo(next->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list) != 0)
        return -EHOSTUNREACH;
    int result = -EACCES;
    for (const struct addrinfo *item = list; item && result < 0; item = item->ai_next) {
        struct socket_name name = {.length = item->ai_addrlen};
        memcpy(&name.storage, item->ai_addr, item->ai_addrlen);
        struct endpoint endpoint;
        if (endpoint_from_name(&name, &endpoint) < 0 ||
            (!proxy->chained && !permits_target(connection, &endpoint.address)))
            continue;
        endpoint.port = next->port;
        AUTO_CLOSE int fd = endpoint_socket(&endpoint, SOCK_STREAM);
        result = fd >= 0 && endpoint_connect(fd, &endpoint) == 0 ? TAKE_FD(fd) : -EHOSTUNREACH;
    }
    freeaddrinfo(list);
    return result;
}

/* The length of the head at the start of `stream`, or 0 if it ends or overflows first. */
static size_t await_head(struct stream *stream)
{
    size_t length;
    while (!(length = http_head_length((struct span){stream->data, stream->length}))) {
        if (stream_fill(stream) <= 0)
            return 0;
    }
    return length;
}

static int send_head(const struct connection *connection)
{
    const size_t size = STREAM_BUFFER_SIZE + ADDED_FIELDS_SIZE;
    AUTO_FREE char *buffer = malloc(size);
    if (!buffer)
        return -ENOMEM;
    struct text head = text_in(buffer, size);
    http_write_request(&head, &connection->request, connection->proxy->chained);
    return head.truncated ? -E2BIG : send_all(connection->server.fd, head.data, head.length);
}

/* Until the parent has agreed to the tunnel, it would take the client's bytes for new requests. */
static bool open_tunnel(struct connection *connection)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    struct stream *server = &connection->server;
    if (connection->proxy->chained) {
        const size_t length = await_head(server);
        if (length == 0) {
            fail(connection, "502 Bad Gateway", "the parent proxy gave no answer");
            return false;
        }
        if (!http_is_success((struct span){server->data, length})) {
            shutdown(server->fd, SHUT_WR);
            exchange_pass_response(server, &connection->client);
            return false;
        }
        stream_drop(server, length);
    }
    return send_all(connection->client.fd, established, strlen(established)) == 0;
}

static bool permits_hello(struct connection *connection)
{
    if (!connection->proxy->verify_tls || connection->request.target.is_address)
        return true;
    char name[HOST_NAME_SIZE];
    const enum hello hello = hello_await(&connection->client, &connection->server, name);
    const struct proxy_question question = {.destination.name = hello == HELLO_NAMED ? name : NULL,
                                            .from_hello = true,
                                            .tunnel_name = connection->request.target.host};
    return hello != HELLO_INCOMPLETE && ask(connection, question);
}

static void serve(struct connection *connection)
{
    struct http_request *request = &connection->request;
    const size_t length = await_head(&connection->client);
    const char *problem =
        length ? http_parse_request((struct span){connection->client.data, length}, request)
               : "the request's head is unfinished, or longer than 64 KiB";
    if (problem) {
        fail(connection, "400 Bad Request", problem);
        return;
    }
    connection->server.fd = permits_target(connection, NULL) ? dial(connection) : -EACCES;
    if (connection->server.fd == -EACCES) {
        answer(connection, "403 Forbidden", connection->why);
        return;
    }
    const bool sends_head = connection->proxy->chained || !request->is_connect;
    if (connection->server.fd < 0 || (sends_head && send_head(connection) < 0)) {
        fail(connection, "502 Bad Gateway",
             connection->proxy->chained ? "cannot reach the parent proxy"
                                        : "cannot reach the host");
        return;
    }
    stream_drop(&connection->client, length);
    if (!request->is_connect)
        exchange_run(&connection->client, &connection->server, request);
    else if (open_tunnel(connection) && permits_hello(connection))
        streams_join(&connection->client, &connection->server);
}

/* Closing with unread input resets the connection, and the client could lose our answer. */
static void drain(struct stream *client)
{
    shutdown(client->fd, SHUT_WR);
    do {
        client->length = 0;
    } while (poll(&(struct pollfd){.fd = client->fd, .events = POLLIN}, 1, DRAIN_MS) > 0 &&
             stream_fill(client) > 0);
}

static void *run_connection(void *argument)
{
    AUTO_FREE struct connection *connection = argument;
    struct socket_name name = {.length = sizeof(name.storage)};
    struct endpoint peer;
    if (getpeername(connection->client.fd, &name.any, &name.length) == 0 &&
        endpoint_from_name(&name, &peer) == 0)
        connection->client_port = peer.port;
    serve(connection);
    if (connection->server.fd < 0 || !connection->request.is_connect)
        drain(&connection->client);
    cleanup_close(&connection->server.fd);
    connection_count--;
    close(connection->client.fd);
    return NULL;
}

/* On success the job owns the connection. */
static bool start_connection(struct connection *connection)
{
    if (++connection_count <= CONNECTION_LIMIT && start_job(run_connection, connection) == 0)
        return true;
    connection_count--;
    fail(connection, "503 Service Unavailable", "too many connections are open");
    return false;
}

static void *accept_connections(void *argument)
{
    const struct proxy *proxy = argument;
    for (int fd; (fd = accept_next(proxy->listener)) >= 0;) {
        struct connection *connection = calloc(1, sizeof(*connection));
        if (connection) {
            connection->proxy = proxy;
            connection->client.fd = fd;
            connection->server.fd = -1;
        }
        if (!connection || !start_connection(connection)) {
            free(connection);
            close(fd);
        }
    }
    return NULL;
}

int proxy_open(struct proxy *proxy)
{
    proxy->endpoint = (struct endpoint){.address = address_from_ipv4("\177\0\0\1")};
    proxy->listener = endpoint_listen(&proxy->endpoint, SOCK_STREAM);
    return proxy->listener < 0 ? proxy->listener : 0;
}

int proxy_start(struct proxy *proxy)
{
    return start_job(accept_connections, proxy);
}

bool proxy_parse_url(const char *url, struct authority *out, struct span *credentials)
{
    static const char scheme[] = "http://";
    if (strncasecmp(url, scheme, strlen(scheme)) == 0)
        url += strlen(scheme);
    else if (strstr(url, "://"))
        return false;
    const char *at = strrchr(url, '@');
    const char *host = at ? at + 1 : url;
    *credentials = (struct span){url, (size_t)(host - url)};
    return http_parse_authority((struct span){host, strcspn(host, "/")}, DEFAULT_PROXY_PORT, out);
}
