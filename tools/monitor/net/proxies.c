#include "tools/monitor/net/proxies.h"

#include <string.h>

#include "tools/monitor/net/clients.h"
#include "tools/monitor/net/net.h"
#include "tools/monitor/net/relay.h"
#include "tools/netd/proxy.h"
#include "tools/record/message.h"

static const char *const variables[] = {
    "HTTPS_PROXY=", "https_proxy=", "HTTP_PROXY=", "http_proxy=", "ALL_PROXY=", "all_proxy=",
};

static struct proxy proxies[ARRAY_LENGTH(variables)];
static size_t proxy_count;

static bool permits(const struct proxy *proxy, const struct proxy_question *question,
                    struct text *why)
{
    struct session *session = proxy->context;
    const pid_t pid = clients_find(SOCK_STREAM, question->client_port);
    const struct destination destination = question->destination;
    if (question->from_hello)
        return relay_permits_hello(
            session, pid, destination.name,
            (struct destination){.name = question->tunnel_name, .port = destination.port});
    char target[HOST_TARGET_SIZE];
    struct text text = TEXT_IN(target);
    describe_destination(&text, destination);
    const struct event event = {.op = POLICY_NET, .call = "proxy", .target = target};
    return client_permits(session, pid, event, decide_afresh(session, destination), why);
}

/* The proxy that chains to `parent`, opened if it is the first to. */
static int find_proxy(struct session *session, const struct authority *parent,
                      const struct proxy **out)
{
    for (*out = proxies; *out < proxies + proxy_count; (*out)++) {
        if ((*out)->parent.port == parent->port && !strcmp((*out)->parent.host, parent->host))
            return 0;
    }
    if (proxy_count == ARRAY_LENGTH(proxies))
        return -E2BIG;
    proxies[proxy_count] = (struct proxy){
        .permits = permits,
        .context = session,
        .verify_tls = is_enforcing(session) && session->image->flags & IMAGE_VERIFY_TLS,
        .chained = true,
        .parent = *parent,
    };
    const int result = proxy_open(&proxies[proxy_count]);
    proxy_count += result == 0;
    return result;
}

static int redirect(struct session *session, const char *variable, char **entry)
{
    const char *url = *entry + strlen(variable);
    const int name_length = (int)strlen(variable) - 1;
    struct authority parent;
    struct span credentials;
    if (!*url)
        return 0;
    if (!proxy_parse_url(url, &parent, &credentials)) {
        if (is_enforcing(session) && !session->quiet)
            say("%.*s is not an http:// proxy, so host rules cannot see through it; it is closed "
                "unless a rule allows it, and then every host behind it is open",
                name_length, variable);
        return 0;
    }
    const struct proxy *proxy;
    const int result = find_proxy(session, &parent, &proxy);
    if (result < 0) {
        say("cannot start the filtering proxy for %.*s: %s", name_length, variable,
            strerror(-result));
        return result;
    }
    /* Credentials stay with the client, so that other local users gain nothing from our port. */
    char *replacement = must_format("%shttp://%.*s127.0.0.1:%u", variable, (int)credentials.length,
                                    credentials.start, proxy->endpoint.port);
    free(*entry);
    *entry = replacement;
    return 0;
}

int net_prepare(struct session *session, struct strings *environment)
{
    for (size_t i = 0; i < environment->count; i++) {
        for (size_t j = 0; j < ARRAY_LENGTH(variables); j++) {
            if (strncmp(environment->items[i], variables[j], strlen(variables[j])) != 0)
                continue;
            const int result = redirect(session, variables[j], &environment->items[i]);
            if (result < 0)
                return result;
        }
    }
    return 0;
}

void net_start(struct session *session)
{
    for (size_t i = 0; i < proxy_count; i++) {
        const int result = proxy_start(&proxies[i]);
        if (result < 0) {
            session_notice(session, "cannot start the filtering proxy: %s", strerror(-result));
            shutdown(proxies[i].listener, SHUT_RDWR); /* Clients fail at once, and do not hang. */
        }
    }
}

bool proxies_listen_at(const struct endpoint *endpoint)
{
    for (size_t i = 0; i < proxy_count; i++) {
        if (endpoint_equal(&proxies[i].endpoint, endpoint))
            return true;
    }
    return false;
}
