/* An allow follows symlinks, so a sandbox that could make one would choose what later ones get. */
#include <string.h>
#include <sys/stat.h>

#include "policy/load/loader.h"
#include "policy/match/glob.h"
#include "policy/match/path.h"
#include "policy/support/cleanup.h"

void loader_note_links(struct loader *loader, size_t first, const struct strings *links)
{
    for (size_t rule = first; rule < loader->policy->rules.count; rule++) {
        for (size_t i = 0; i < links->count; i++) {
            const size_t count = loader->link_count++;
            if ((count & (count - 1)) == 0)
                loader->links = must_resize(loader->links, 2 * count + 1, sizeof(*loader->links));
            loader->links[count] = (struct followed_link){rule, must_copy(links->items[i])};
        }
    }
}

static struct span whole(const char *string)
{
    return (struct span){string, strlen(string)};
}

static bool is_allow(const struct rule *rule, enum policy_op op)
{
    return rule->op >= op && rule->op <= POLICY_WRITE && !(rule->flags & (RULE_DENY | RULE_EXCEPT));
}

/* Errs towards yes: denies are not considered. */
static bool may_replace(const struct loader *loader, const char *link)
{
    AUTO_FREE char *directory = must_copy(link);
    path_to_parent(directory);
    const char *home = loader->places->home;
    const struct rule_list *rules = &loader->policy->rules;
    for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
        if (!is_allow(rule, POLICY_WRITE) || !path_is_within(directory, rule->base))
            continue;
        const bool fenced = rule->flags & RULE_PRESET && path_is_within(directory, home) &&
                            !path_is_within(rule->base, home);
        const char *rest = link + strlen(rule->base) + (rule->base[1] != '\0');
        if (fenced || (*rule->pattern && !glob_may_reach(whole(rule->pattern), whole(rest), true)))
            continue;
        struct stat status;
        return access(directory, W_OK) == 0 || stat(directory, &status) < 0 ||
               status.st_uid == geteuid();
    }
    return false;
}

/* Whether a rule that stays grants as much, so that the user need not hear of the one that goes. */
static bool is_redundant(const struct rule_list *rules, const bool *dropped,
                         const struct rule *rule)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *other = &rules->items[i];
        if (!dropped[i] && is_allow(other, rule->op) && !*other->pattern &&
            path_is_within(rule->base, other->base))
            return true;
    }
    return false;
}

void loader_check_links(struct loader *loader)
{
    struct rule_list *rules = &loader->policy->rules;
    AUTO_FREE bool *dropped = must_allocate(rules->count);
    const struct followed_link *last = NULL;
    bool replaceable = false;
    bool any = false;
    for (size_t i = 0; i < loader->link_count; i++) {
        const struct followed_link *link = &loader->links[i];
        if (!last || strcmp(last->link, link->link) != 0)
            replaceable = may_replace(loader, link->link);
        last = link;
        if (!replaceable || dropped[link->rule])
            continue;
        dropped[link->rule] = any = true;
        const struct rule *rule = &rules->items[link->rule];
        if (!(rule->flags & RULE_PRESET) || !is_redundant(rules, dropped, rule))
            loader_notice(loader,
                          "ignoring %s: %s.allow %s: a sandbox could have made the symlink %s. If "
                          "it is yours, allow %s instead",
                          rule->origin, policy_op_name(rule->op), rule->text, link->link,
                          *rule->base ? rule->base : rule->pattern);
    }
    if (!any)
        return;
    struct rule_list kept = {0};
    for (size_t i = 0; i < rules->count; i++) {
        if (!dropped[i])
            rule_list_add(&kept, &rules->items[i]);
    }
    rule_list_done(rules);
    *rules = kept;
}
