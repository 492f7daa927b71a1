/* A pattern on the first line, and a relative path on the second. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "policy/match/glob.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    const char *end = memchr(text, '\n', size);
    if (!end)
        return 0;
    const struct span pattern = {text, (size_t)(end - text)};
    const struct span path = {end + 1, size - pattern.length - 1};
    for (int fold_case = 0; fold_case < 2; fold_case++) {
        if (glob_match_path(pattern, path, fold_case) && !glob_may_reach(pattern, path, fold_case))
            abort();
    }
    const bool same = pattern.length == path.length && memcmp(text, path.start, path.length) == 0;
    if (glob_match_name(pattern, path, false) != same && !glob_has_wildcard(pattern))
        abort();
    return 0;
}
