/* Git's configuration: the parser, and the judge of a change between the input and its first half.
 */
#include <stdint.h>

#include "tools/monitor/files/content.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes half = {(char *)data, size / 2};
    const struct bytes whole = {(char *)data, size};
    char buffer[256];
    struct text reason = TEXT_IN(buffer);
    judge_git_config(&(struct content_change){NULL, "/p/.git/config", half, half, whole}, &reason);
    judge_git_config(&(struct content_change){NULL, "/p/.git/config", half, whole, half}, &reason);
    return 0;
}
