/* A target that is used as a rule allows itself. */
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/memory.h"
#include "policy/load/rules.h"
#include "policy/match/host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = must_allocate(size + 1);
    memcpy(text, data, size);
    struct host_pattern pattern;
    if (host_pattern_parse(text, &pattern))
        return 0;
    CLEANUP(rule_list_done) struct rule_list rules = {0};
    rule_list_add(&rules,
                  &(struct rule){.op = POLICY_NET, .pattern = text, .text = text, .origin = ""});
    AUTO_FREE struct policy_image *image = image_compile(&rules, "/", "", 0);
    const bool is_plain = !host_target_problem(text) && pattern.kind != HOST_UNIX &&
                          !(pattern.kind == HOST_RANGE && address_is_wildcard(&pattern.start));
    if (!decide_host_text(image, POLICY_NET, text).allowed && is_plain)
        abort();
    return 0;
}
