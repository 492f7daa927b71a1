/* The git directories that this run created, which it may therefore move and remove. Each function
 * takes the path of an entry in such a directory, like its config. */
#pragma once

#include <stdbool.h>

void repository_note_created(const char *entry);
void repository_forget(const char *entry);
bool repository_is_ours(const char *entry);

/* Ours, or still without its configuration, as it may be while it is copied. */
bool repository_is_new(const char *entry);
