#include "policy/match/decide.h"

#include <string.h>

static unsigned tie_rank(const struct policy_image *image, const struct policy_rule *rule)
{
    const bool literal = !strpbrk(image_string(image, rule->pattern), "*?[");
    return (unsigned)rule->layer << 2 | (literal ? 2 : 0) | (rule->flags & RULE_DENY ? 1 : 0);
}

struct verdict decide_most_specific(const struct policy_image *image, enum policy_op op,
                                    specificity_function *specificity, const void *subject)
{
    const struct policy_rule *best = NULL;
    uint64_t best_rank = 0;
    unsigned last_denying_layer = 0;
    for (int denies = 1; denies >= 0; denies--) {
        FOR_EACH_RULE(rule, image, op, op) {
            if (((rule->flags & RULE_DENY) != 0) != denies ||
                (!denies && rule->layer < last_denying_layer))
                continue;
            const uint64_t found = specificity(image, rule, subject);
            if (found == 0)
                continue;
            if (denies && rule->layer > last_denying_layer)
                last_denying_layer = rule->layer;
            const uint64_t rank = found << 32 | tie_rank(image, rule);
            if (rank > best_rank) {
                best = rule;
                best_rank = rank;
            }
        }
    }
    return (struct verdict){.allowed = !best || !(best->flags & RULE_DENY), .rule = best};
}
