/* `.git` files and `commondir`, judged under a policy with no rules. */
#include <stdint.h>

#include "policy/load/rules.h"
#include "tools/monitor/files/content.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct policy_image *image;
    if (!image)
        image = image_compile(&(struct rule_list){0}, "/nonexistent", "/nonexistent/p", 0);
    struct content_change change = {.image = image, .proposed = {(char *)data, size}};
    char buffer[256];
    struct text reason = TEXT_IN(buffer);
    change.path = "/nonexistent/p/a/.git";
    judge_git_pointer(&change, &reason);
    change.path = "/nonexistent/p/.git/worktrees/w/commondir";
    judge_git_commondir(&change, &reason);
    return 0;
}
