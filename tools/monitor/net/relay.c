#include "tools/monitor/net/relay.h"

#include <poll.h>

#include "tools/monitor/net/clients.h"
#include "tools/netd/hello.h"

struct relay {
    struct session *session;
    pid_t pid;
    struct route route;
    int listener;
    uint16_t client_port;
    struct stream client, server;
};

static void relay_free(struct relay **relay)
{
    if (!*relay)
        return;
    cleanup_close(&(*relay)->listener);
    cleanup_close(&(*relay)->client.fd);
    cleanup_close(&(*relay)->server.fd);
    free(*relay);
}

bool relay_permits_hello(struct session *session, pid_t pid, const char *hello_name,
                         struct destination opened_for)
{
    struct destination named = {.name = hello_name, .port = opened_for.port};
    const struct verdict verdict = hello_name ? decide_afresh(session, named) : (struct verdict){0};
    if (verdict.allowed)
        return true;
    char target[HOST_TARGET_SIZE], remedy[HOST_TARGET_SIZE] = "";
    struct text text = TEXT_IN(target);
    describe_destination(&text, hello_name ? named : opened_for);
    struct event event = {.op = POLICY_NET, .call = "connect", .target = target};
    if (hello_name) {
        event.reason = "the TLS ClientHello names this host";
    } else {
        event.reason = "verifyTls admits a name only for TLS that names an allowed host";
        event.remedy = remedy;
        text = TEXT_IN(remedy);
        opened_for.name = NULL;
        if (opened_for.address)
            describe_destination(&text, opened_for);
    }
    return client_permits(session, pid, event, verdict, NULL);
}

/* Any local process could have connected to the listener first. */
static int accept_client(const struct relay *relay)
{
    for (;;) {
        struct socket_name name = {.length = sizeof(name.storage)};
        AUTO_CLOSE int fd =
            OR_ERRNO(accept4(relay->listener, &name.any, &name.length, SOCK_CLOEXEC));
        struct endpoint peer;
        if (fd < 0 || (endpoint_from_name(&name, &peer) == 0 && peer.port == relay->client_port))
            return TAKE_FD(fd);
    }
}

/* Waits for the connection that was begun. Returns 0, -EINPROGRESS or why it failed. */
static int await_server(const struct relay *relay, int timeout_ms)
{
    struct pollfd wait = {.fd = relay->server.fd, .events = POLLOUT};
    const int ready = OR_ERRNO(poll(&wait, 1, timeout_ms));
    if (ready <= 0)
        return ready < 0 ? ready : -EINPROGRESS;
    return -abs(socket_option(relay->server.fd, SOL_SOCKET, SO_ERROR));
}

static void *run_relay(void *argument)
{
    CLEANUP(relay_free) struct relay *relay = argument;
    relay->client.fd = accept_client(relay);
    close(TAKE_FD(relay->listener));
    if (relay->client.fd < 0)
        return NULL;
    char name[HOST_NAME_SIZE];
    const enum hello hello = hello_await(&relay->client, &relay->server, name);
    const struct route *route = &relay->route;
    const struct destination opened_for = {route->host, &route->to.address, route->to.port};
    if (hello != HELLO_INCOMPLETE &&
        relay_permits_hello(relay->session, relay->pid, hello == HELLO_NAMED ? name : NULL,
                            opened_for))
        streams_join(&relay->client, &relay->server);
    else
        reset_on_close(relay->client.fd);
    return NULL;
}

/* The real connection comes first, so that the caller learns of a failure and tries the next
 * address. A non-blocking caller can be told only of one that shows at once. */
static long connect_server(struct call *call, struct relay *relay, bool blocks)
{
    relay->server.fd = endpoint_socket(&relay->route.to, SOCK_STREAM | SOCK_NONBLOCK);
    if (relay->server.fd < 0)
        return relay->server.fd;
    long result = endpoint_connect(relay->server.fd, &relay->route.to);
    if (result != -EINPROGRESS)
        return result;
    if (!blocks) {
        result = await_server(relay, 0);
        return result == -EINPROGRESS ? 0 : result;
    }
    call_block_begin(call);
    return call_block_end(call, await_server(relay, -1));
}

static long connect_client(const struct caller_socket *socket, struct relay *relay)
{
    struct endpoint entrance = {.address = address_loopback_like(&relay->route.to.address)};
    relay->listener = endpoint_listen(&entrance, SOCK_STREAM);
    if (relay->listener < 0)
        return relay->listener;
    const struct timeval patience = {.tv_sec = 10}; /* The caller may be gone before accept(). */
    setsockopt(relay->listener, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    const struct socket_name name = endpoint_to_name(&entrance, socket->family);
    const long result = OR_ERRNO(connect(socket->fd, &name.any, name.length));
    struct endpoint local;
    if (endpoint_of_socket(socket->fd, &local) == 0)
        relay->client_port = local.port;
    return result;
}

long relay_connect(struct call *call, const struct caller_socket *socket, const struct route *route)
{
    /* Programs call connect() again to learn how the first call went. */
    struct socket_name peer = {.length = sizeof(peer.storage)};
    if (getpeername(socket->fd, &peer.any, &peer.length) == 0)
        return -EISCONN;
    CLEANUP(relay_free) struct relay *relay = calloc(1, sizeof(*relay));
    if (!relay)
        return -ENOBUFS;
    relay->session = call->session;
    relay->pid = call_process(call);
    relay->route = *route;
    relay->listener = relay->client.fd = relay->server.fd = -1;
    long result = connect_server(call, relay, socket_blocks(socket));
    if (result < 0)
        return result;
    result = connect_client(socket, relay);
    if (result < 0 && result != -EINPROGRESS)
        return result;
    if (start_job(run_relay, relay) < 0)
        return -EAGAIN;
    relay = NULL;
    return result;
}
