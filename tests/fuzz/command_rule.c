/* The first line is a command rule; the others are a command's words. */
#include <stdint.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/memory.h"
#include "policy/load/rules.h"
#include "policy/match/command.h"
#include "policy/match/decide.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *input = memcpy(must_allocate(size + 1), data, size);
    char *rest = input;
    char buffer[1024];
    struct text compiled = TEXT_IN(buffer);
    if (command_rule_compile(strsep(&rest, "\n"), &compiled) || !rest)
        return 0;
    CLEANUP(strings_done) struct strings words = {0};
    while (rest)
        strings_add(&words, strsep(&rest, "\n"));
    CLEANUP(rule_list_done) struct rule_list rules = {0};
    rule_list_add(&rules, &(struct rule){.op = POLICY_RUN, .flags = RULE_DENY, .pattern = buffer});
    AUTO_FREE struct policy_image *image = image_compile(&rules, "/h", "/p", 0);
    const char *const *argv = (const char *const *)words.items;
    /* The helper skips programs without rules, so none of those may be denied. */
    if (!decide_command(image, argv[0], argv).allowed && !command_has_rules(image, argv[0]))
        abort();
    return 0;
}
