/* Saving a file whose content is judged. Nobody inside ever holds a writable descriptor for one:
 * the monitor takes a copy of what is proposed, has that judged, and renames it into place. */
#pragma once

#include "tools/monitor/files/place.h"

#define REASON_SIZE 512

bool is_judged_by_content(struct verdict verdict);

/* Makes the open file `content` the new version of `place`, which is claimed. Sets `*verdict`,
 * whose reason may point into `reason`, and returns -EACCES or the result of the change. */
int judged_save(struct call *call, int content, struct place *place, struct verdict *verdict,
                char reason[REASON_SIZE]);

/* The call's result, for renaming the regular file `from` over it. */
long judged_rename(struct call *call, struct place *from, struct place *to, struct verdict verdict);

/* A relative path in a judged file means something else after a move. Returns 0 if the entry `name`
 * may come to lie at `path`, or else a negative errno: -EACCES with `reason`. */
int judged_move(struct call *call, int directory, const char *name, const char *path,
                struct verdict verdict, char reason[REASON_SIZE]);

/* The same for a file that has not been judged so far. The sandbox may hold it open or have another
 * name for it, so a copy takes its place. */
int judged_adopt(struct call *call, int directory, const char *name, struct verdict verdict,
                 char reason[REASON_SIZE]);
