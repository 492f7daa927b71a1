/* Lexical operations on paths. Nothing here touches the file system. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether `path` is `directory` or lies beneath it. Both are absolute and normal. */
bool path_is_within(const char *path, const char *directory);

/* What follows the last slash. */
const char *path_name(const char *path);

/* Cuts the last name off an absolute path; "/" stays. */
void path_to_parent(char *path);

/* Appends `relative` to the absolute, normal path in `buffer`, folding ".", ".." and slashes.
 * Returns 0 or -ENAMETOOLONG. */
int path_append(char *buffer, size_t size, const char *relative);

/* Writes `path`, made absolute against `directory` and normal, to `buffer`. */
int path_join(char *buffer, size_t size, const char *directory, const char *path);
