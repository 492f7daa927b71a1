/* Text files as editors and shells save them. */
#pragma once

#include "policy/base/file.h"

/* A copy of UTF-8 or UTF-16 text as UTF-8 without a BOM. Returns 0 or -EILSEQ. */
int decode_text(const char *data, size_t length, struct bytes *out);
