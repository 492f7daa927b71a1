/* Keeps the shim in the environment of the programs that this one starts. `environ` itself is
 * never changed: after vfork it is the parent's. `envp` may be NULL throughout. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "policy/base/text.h"

size_t count_words(char *const words[]);

/* Whether a program started with `envp` gets the shim, last of the preloads, and its settings. */
bool environment_is_guarded(char *const envp[]);

/* These two build an edited copy in `memory`, which holds environment_copy_size() bytes. */
size_t environment_copy_size(char *const envp[]);
char **environment_with_shim(char *const envp[], void *memory);
char **environment_without_shim(char *const envp[], void *memory);

/* Whether the NAME=value `entry` is one of those that environment_with_shim() sets. */
bool environment_is_ours(const char *entry);

/* Calls `start` with a guarded form of `envp`, and returns its result or -ENOMEM. */
int environment_guard(char *const envp[], int (*start)(const void *context, char *const envp[]),
                      const void *context);
