#include "tools/monitor/net/resolver.h"

#include <string.h>
#include <sys/random.h>
#include <sys/time.h>

#include "policy/base/cleanup.h"
#include "tools/monitor/net/clients.h"
#include "tools/monitor/net/dns.h"
#include "tools/monitor/net/names.h"
#include "tools/monitor/net/question.h"
#include "tools/netd/stream.h"

#define STUB_LIMIT 128
#define LOOKUP_LIMIT 1024 /* at a time; clients repeat the questions that are dropped beyond it */
#define SERVER_TIMEOUT_SECONDS 10
#define LENGTH_SIZE 2 /* what precedes a message over TCP */

struct stub {
    struct session *session;
    struct endpoint server, local;
    int type;
    int fd;
};

struct lookup {
    const struct stub *stub;
    struct socket_name client;
    int connection; /* TCP */
    struct dns_question question;
    char host[HOST_NAME_SIZE];
    size_t length;
    uint8_t *message; /* the query, and then the reply; it lies in `frame` */
    uint8_t frame[LENGTH_SIZE + DNS_MESSAGE_LIMIT];
};

static struct stub stubs[STUB_LIMIT];
static _Atomic size_t stub_count;
static _Atomic size_t lookup_count;

static struct lookup *lookup_new(const struct stub *stub)
{
    struct lookup *lookup = must_resize(NULL, 1, sizeof(*lookup)); /* Most is never touched. */
    lookup->stub = stub;
    lookup->client.length = sizeof(lookup->client.storage);
    lookup->message = lookup->frame + LENGTH_SIZE;
    return lookup;
}

static bool send_message(int fd, struct lookup *lookup)
{
    if (lookup->stub->type == SOCK_DGRAM)
        return send(fd, lookup->message, lookup->length, 0) >= 0;
    lookup->frame[0] = (uint8_t)(lookup->length >> 8);
    lookup->frame[1] = (uint8_t)lookup->length;
    return send_all(fd, lookup->frame, LENGTH_SIZE + lookup->length) == 0;
}

static bool receive_message(int fd, struct lookup *lookup)
{
    if (lookup->stub->type == SOCK_DGRAM) {
        const ssize_t length = recv(fd, lookup->message, DNS_MESSAGE_LIMIT, 0);
        lookup->length = (size_t)length;
        return length >= 0;
    }
    if (recv(fd, lookup->frame, LENGTH_SIZE, MSG_WAITALL) != LENGTH_SIZE)
        return false;
    lookup->length = (size_t)lookup->frame[0] << 8 | lookup->frame[1];
    return lookup->length > 0 &&
           recv(fd, lookup->message, lookup->length, MSG_WAITALL) == (ssize_t)lookup->length;
}

static void refuse(struct lookup *lookup, enum dns_code code)
{
    lookup->length = dns_write_refusal(&lookup->question, code, lookup->message);
}

/* Returns true if the question may be passed on, or else puts a refusal in its place. */
static bool admit(struct lookup *lookup)
{
    const struct stub *stub = lookup->stub;
    if (!dns_parse_query(lookup->message, lookup->length, &lookup->question)) {
        refuse(lookup, DNS_FORMAT_ERROR);
        return false;
    }
    struct endpoint client = {0};
    endpoint_from_name(&lookup->client, &client);
    const pid_t pid = clients_find(stub->type, client.port);
    if (pid && question_permitted(stub->session, pid, lookup->question.name, lookup->host))
        return true;
    refuse(lookup, DNS_NO_SUCH_NAME);
    return false;
}

static void remember_address(void *host, const struct address *address)
{
    names_add(address, host);
}

static void remember_alias(void *host, const char *alias)
{
    names_add_alias(alias, host);
}

static bool ask_server(struct lookup *lookup)
{
    const struct stub *stub = lookup->stub;
    /* An id that the sandbox chose would help it to forge the answer. */
    struct dns_question question = lookup->question;
    if (getrandom(&question.id, sizeof(question.id), 0) < 0)
        return false;
    lookup->length = dns_write_query(&question, lookup->message);
    AUTO_CLOSE int fd = endpoint_socket(&stub->server, stub->type);
    const struct timeval timeout = {.tv_sec = SERVER_TIMEOUT_SECONDS};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
        endpoint_connect(fd, &stub->server) < 0 || !send_message(fd, lookup))
        return false;
    do {
        if (!receive_message(fd, lookup))
            return false;
    } while (!dns_is_reply_to(lookup->message, lookup->length, &question));
    return true;
}

static bool is_local(const char *name)
{
    return host_name_is_local((struct span){name, strlen(name)});
}

/* Replaces the query with its reply. */
static void resolve(struct lookup *lookup)
{
    /* A rule for loopback admits every name under localhost, and a name can carry data. */
    if (is_local(lookup->question.name) || is_local(lookup->host)) {
        lookup->length = dns_write_loopback(&lookup->question, lookup->message);
    } else if (!ask_server(lookup)) {
        refuse(lookup, DNS_SERVER_FAILURE);
        return;
    }
    dns_visit_answers(lookup->message, lookup->length,
                      &(struct dns_visitor){remember_address, remember_alias, lookup->host});
    lookup->message[0] = (uint8_t)(lookup->question.id >> 8);
    lookup->message[1] = (uint8_t)lookup->question.id;
}

static void reply_by_udp(const struct lookup *lookup)
{
    sendto(lookup->stub->fd, lookup->message, lookup->length, 0, &lookup->client.any,
           lookup->client.length);
}

static void *finish_udp_lookup(void *argument)
{
    AUTO_FREE struct lookup *lookup = argument;
    resolve(lookup);
    reply_by_udp(lookup);
    lookup_count--;
    return NULL;
}

static void *serve_tcp_client(void *argument)
{
    AUTO_FREE struct lookup *lookup = argument;
    AUTO_CLOSE int fd = lookup->connection;
    getpeername(fd, &lookup->client.any, &lookup->client.length);
    while (receive_message(fd, lookup)) {
        if (admit(lookup))
            resolve(lookup);
        if (!send_message(fd, lookup))
            break;
    }
    lookup_count--;
    return NULL;
}

/* On success the job owns the lookup. */
static bool start_lookup(void *(*job)(void *), struct lookup **lookup)
{
    if (++lookup_count <= LOOKUP_LIMIT && start_job(job, *lookup) == 0) {
        *lookup = NULL;
        return true;
    }
    lookup_count--;
    return false;
}

static void *serve_udp(void *argument)
{
    const struct stub *stub = argument;
    for (;;) {
        AUTO_FREE struct lookup *lookup = lookup_new(stub);
        const ssize_t length = recvfrom(stub->fd, lookup->message, DNS_MESSAGE_LIMIT, 0,
                                        &lookup->client.any, &lookup->client.length);
        if (length < DNS_HEADER_SIZE)
            continue;
        lookup->length = (size_t)length;
        if (admit(lookup))
            start_lookup(finish_udp_lookup, &lookup);
        else
            reply_by_udp(lookup);
    }
    return NULL;
}

static void *serve_tcp(void *argument)
{
    const struct stub *stub = argument;
    for (int fd; (fd = accept_next(stub->fd)) >= 0;) {
        AUTO_FREE struct lookup *lookup = lookup_new(stub);
        lookup->connection = fd;
        if (!start_lookup(serve_tcp_client, &lookup))
            close(fd);
    }
    return NULL;
}

int resolver_stub(struct session *session, const struct endpoint *server, int type,
                  struct endpoint *out)
{
    for (size_t i = 0; i < stub_count; i++) {
        if (stubs[i].type == type && endpoint_equal(&stubs[i].server, server)) {
            *out = stubs[i].local;
            return 0;
        }
    }
    if (stub_count == STUB_LIMIT)
        return -ENOBUFS;
    struct stub *stub = &stubs[stub_count];
    *stub = (struct stub){.session = session, .server = *server, .type = type};
    stub->local.address = address_loopback_like(&server->address);
    stub->fd = endpoint_listen(&stub->local, type);
    const int result =
        stub->fd < 0 ? stub->fd : start_job(type == SOCK_DGRAM ? serve_udp : serve_tcp, stub);
    if (result < 0) {
        cleanup_close(&stub->fd);
        return result;
    }
    stub_count++;
    *out = stub->local;
    return 0;
}

bool resolver_is_in_use(void)
{
    return stub_count > 0;
}

bool resolver_server_behind(const struct endpoint *stub, struct endpoint *out)
{
    for (size_t i = 0; i < stub_count; i++) {
        if (stubs[i].type == SOCK_DGRAM && endpoint_equal(&stubs[i].local, stub)) {
            *out = stubs[i].server;
            return true;
        }
    }
    return false;
}
