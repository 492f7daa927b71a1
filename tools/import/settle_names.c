/* Gives rules for hosts and commands the precedence that they had in the original. */
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/match/host_pattern.h"
#include "tools/import/draft.h"

/* Ports apart, whether `outer` matches every host that `inner` does. */
static bool host_covers(const struct host_pattern *outer, const struct host_pattern *inner)
{
    const bool named = inner->kind == HOST_NAME || inner->kind == HOST_SUBDOMAINS;
    switch (outer->kind) {
    case HOST_ANY:
        return inner->kind != HOST_UNIX;
    case HOST_SUBDOMAINS:
        return named && host_name_ends_with(inner->name, outer->name);
    case HOST_NAME:
        return named && inner->name.length == outer->name.length &&
               host_name_ends_with(inner->name, outer->name);
    case HOST_LOCALHOST:
        return inner->kind == HOST_LOCALHOST ||
               (inner->kind == HOST_RANGE && address_is_loopback(&inner->start));
    case HOST_RANGE:
        return inner->kind == HOST_RANGE && inner->prefix >= outer->prefix &&
               address_in_range(&inner->start, &outer->start, outer->prefix);
    default:
        return false;
    }
}

/* Returns the deny that leaves nothing of `rule`, or NULL. A deny of one port on a wider set of
 * hosts is repeated for this host, where it would otherwise be the less specific rule. */
static const char *settle_host(struct draft *draft, const char *rule, size_t deny_count)
{
    struct host_pattern allow;
    if (host_pattern_parse(rule, &allow))
        return NULL;
    for (size_t i = 0; i < deny_count; i++) {
        const char *text = draft->lists[DRAFT_NET_DENY].items[i];
        struct host_pattern deny;
        if (host_pattern_parse(text, &deny) || !host_covers(&deny, &allow))
            continue;
        if (deny.port == 0 || deny.port == allow.port)
            return text;
        if (allow.port == 0) {
            AUTO_FREE char *narrowed = must_format("%s:%u", rule, deny.port);
            draft_add(draft, DRAFT_NET_DENY, narrowed);
        }
    }
    return NULL;
}

void draft_settle_hosts(struct draft *draft)
{
    const struct strings *allows = &draft->lists[DRAFT_NET_ALLOW];
    const size_t deny_count = draft->lists[DRAFT_NET_DENY].count;
    for (size_t i = allows->count; i-- > 0;) {
        const char *deny = settle_host(draft, allows->items[i], deny_count);
        if (deny) {
            draft_note(draft, "reaching %s: left out, because the deny of %s covers it",
                       allows->items[i], deny);
            draft_remove(draft, DRAFT_NET_ALLOW, i);
        }
    }
}

static bool starts_with_words(const char *command, const char *words)
{
    const size_t length = strlen(words);
    return strncmp(command, words, length) == 0 && (!command[length] || command[length] == ' ');
}

/* In Fence an allow wins even over a longer deny. */
void draft_settle_commands(struct draft *draft)
{
    const struct strings *allows = &draft->lists[DRAFT_RUN_ALLOW];
    const struct strings *denies = &draft->lists[DRAFT_RUN_DENY];
    for (size_t i = denies->count; i-- > 0;) {
        if (ANY(INDEX_BELOW(j, allows->count),
                starts_with_words(denies->items[i], allows->items[j])))
            draft_remove(draft, DRAFT_RUN_DENY, i);
    }
}
