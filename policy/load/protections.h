/* Presets protect names at any depth of the project. This takes those rules to the other places
 * that a sandbox can write. */
#pragma once

#include "policy/load/loader.h"

/* Keeps `rule` in policy->protections if it is one of them. */
void loader_note_protection(struct loader *loader, struct rule rule);

/* Protects each tree that a user's rule, from index `first` on, makes writable. */
int loader_protect_users_trees(struct loader *loader, size_t first);

/* Protects the top of /tmp and $TMPDIR, where tools that look upward would find settings, and other
 * programs' tickets there. */
void loader_protect_shared(struct loader *loader);
