/* Edits the user's own policy files, for `allow` and `revoke`. Comments and layout are kept. Each
 * function returns 0 or a negative errno: -EINVAL if the file is not a policy. */
#pragma once

#include "policy/base/memory.h"
#include "policy/match/image.h"

/* Adds an allow unless it is there. A new file names `project` in its heading, unless NULL. */
int allowances_add(const char *path, const char *project, enum policy_op op, const char *rule);

/* -ENOENT if the file has no such allow. */
int allowances_remove(const char *path, enum policy_op op, const char *rule);

/* Adds the file's allows of `op` to `rules`. A missing file has none. */
int allowances_list(const char *path, enum policy_op op, struct strings *rules);
