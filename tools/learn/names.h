/* Globs for file names. Nothing here touches a file. */
#pragma once

#include "policy/base/text.h"

/* Adds bytes that a rule must take literally. A rule is printable UTF-8, so anything else becomes
 * `?`. */
void add_name_literal(struct text *text, const char *name, size_t length);

/* If part of `name` will differ in the next run, adds a glob with `*` for that part. A file that
 * was `temporary` needs less evidence. */
bool add_random_glob(struct text *glob, const char *name, bool temporary);

/* If `name` has an extension, adds "*.ext". */
bool add_extension_glob(struct text *glob, const char *name);
