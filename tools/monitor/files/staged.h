/* Writing to a file whose content is judged.
 *
 * Nobody inside ever holds a writable descriptor for one. A program that renames a new version over
 * it gets the helper's own copy of what was judged. A program that opens it gets a read-only
 * descriptor with one of a few reserved numbers, on which the filter traps writes; the helper
 * judges the content that each would produce, and makes it. */
#pragma once

#include "tools/monitor/files/place.h"

bool staged_accepts(const struct place *place, struct verdict verdict, int flags);
long staged_open(struct call *call, struct place *place, struct verdict verdict, int flags,
                 mode_t mode);

bool is_judged_by_content(struct verdict verdict);
long staged_replace(struct call *call, struct place *from, const struct place *to,
                    struct verdict verdict);
