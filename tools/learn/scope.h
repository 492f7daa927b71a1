/* How much a rule for a directory would give away. */
#pragma once

#include "policy/match/image.h"

enum scope {
    SCOPE_ORDINARY,
    SCOPE_ONE_TOOL, /* ~/.tool, ~/.cache/tool and the like */
    SCOPE_SHARED,   /* /var, ~/.config, the project's ancestors: never granted whole */
    SCOPE_TOP,      /* home and all above it: not even by extension */
};

enum scope scope_of(const struct policy_image *image, const char *directory);
