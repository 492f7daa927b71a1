/* Which git directory a place lies in, and which ones this run made. It may move, damage and remove
 * those; git would walk on past any other that was damaged, and take whatever it found next. */
#pragma once

#include "tools/monitor/files/place.h"

/* struct access's `repository` for a change. If the place is missing, it counts as made.
 * `is_special`: as a symlink, a FIFO or the like. */
size_t repository_of(const struct policy_image *image, const struct place *place, bool is_special);

/* Whether making the missing `place` turns its directory into a git directory. */
bool repository_is_completed_by(const struct policy_image *image, const struct place *place);

void repository_note_made(int directory);

/* Call it when a directory has been moved or removed, with its status from before. */
void repository_note_gone(const struct stat *status, bool is_removed);

/* Whether `directory` is a git directory that this run did not make... */
bool repository_is_users(const char *directory);

/* ...and a whole repository. */
bool repository_is_old(const char *directory);

/* The opposite, for the directory that holds an entry such as `config`, or a hook. */
bool repository_is_new(const char *entry);

/* Whether git must be able to get at `path` to recognise an old repository. */
bool repository_needs(const struct policy_image *image, const char *path);
