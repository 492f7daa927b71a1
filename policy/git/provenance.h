/* Which remotes a sandbox has written. Each is marked in the user's state directory before the
 * configuration that holds it is saved, so no end of a run can lose a mark. */
#pragma once

#include <stdbool.h>

#include "policy/base/sha256.h"
#include "policy/git/config.h"

#define GIT_STORE "git" /* in the state directory */
#define MARKED_REMOTE_FORMAT                                                                       \
    "a sandbox added or changed the remote \"%s\", so it cannot be granted by name; if you trust " \
    "%s, grant that URL"

/* Whether `entry` is remote.*.url or remote.*.pushurl. */
bool git_entry_is_destination(const struct git_entry *entry);
/* Versions of git read blanks, and old-style section names, differently, so neither counts. */
void remote_digest(const char *name, const char *url, char digest[SHA256_HEX_SIZE]);

/* `repository` is the directory that holds the configuration. Returns 0 or a negative errno. */
int remote_mark(const char *state, int repository, const char *digest);
/* True if the remote was marked in this repository, wherever that lay then, or in any repository
 * before this one was made, since this may be a copy. Errs towards true. */
bool remote_is_marked(const char *state, const char *home, const char *repository,
                      const struct git_entry *destination);
