#include "tools/monitor/net/question.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "tools/monitor/net/clients.h"
#include "tools/monitor/net/names.h"
#include "tools/monitor/net/system_names.h"

static bool is_allowed(const struct session *session, const char *name)
{
    return decide_destination(session->image, (struct destination){.name = name}).allowed;
}

static bool ends_with(const char *name, const char *suffix)
{
    return host_name_ends_with((struct span){name, strlen(name)},
                               (struct span){suffix, strlen(suffix)});
}

/* Lookups that programs make in passing and do well without. They fail, but are not reported.
 * `stem` is the name without a search domain, or "". */
static bool is_incidental(const struct session *session, const char *name, const char *stem)
{
    char own_name[HOST_NAME_SIZE] = "";
    gethostname(own_name, sizeof(own_name) - 1);
    const char *service_host = name; /* as in _http._tcp.deb.debian.org */
    while (service_host[0] == '_' && strchr(service_host, '.'))
        service_host = strchr(service_host, '.') + 1;
    return !*name || ends_with(name, ".in-addr.arpa") || ends_with(name, ".ip6.arpa") ||
           host_name_is_local((struct span){name, strlen(name)}) ||
           strcasecmp(*stem ? stem : name, own_name) == 0 || is_allowed(session, service_host) ||
           (*stem && is_incidental(session, stem, ""));
}

bool question_permitted(struct session *session, pid_t pid, const char *asked,
                        char host[HOST_NAME_SIZE])
{
    size_t length = 0;
    do
        host[length] = (char)tolower((unsigned char)asked[length]);
    while (asked[length++]);
    const struct verdict verdict = decide_afresh(session, (struct destination){.name = host});
    if (verdict.allowed)
        return true;

    char stem[HOST_NAME_SIZE];
    snprintf(stem, sizeof(stem), "%.*s", (int)length_before_search_domain(host), host);
    if (!is_denied_expressly(session->image, verdict)) {
        char origin[HOST_NAME_SIZE];
        const bool is_short_name = *stem && !strchr(stem, '.') && is_allowed(session, stem);
        if (is_short_name || (names_find_alias(host, origin) && is_allowed(session, origin))) {
            snprintf(host, HOST_NAME_SIZE, "%s", is_short_name ? stem : origin);
            return true;
        }
    }
    /* A trace records the connection that follows, which has a port too. */
    if (!(session->facts & WHEN_ENFORCING))
        return true;
    if (is_incidental(session, host, stem))
        return false;
    /* A resolver tries a failed name again under each search domain. One report will do. */
    static _Thread_local char last_denied[HOST_NAME_SIZE];
    if (*stem && strcmp(stem, last_denied) == 0)
        return false;
    snprintf(last_denied, sizeof(last_denied), "%s", host);
    return client_permits(session, pid,
                          (struct event){.op = POLICY_NET, .call = "dns", .target = host}, verdict,
                          NULL);
}
