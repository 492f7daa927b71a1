/* Where the kernel says that an open file is now. Following ".." in a string would be fooled by a
 * rename. */
#pragma once

#include <stdbool.h>

#define LONGEST_PATH 65535

/* Replaces `*path`, which is NULL or to be freed. What has no name gives a text like "pipe:[7]".
 * Returns 0 or a negative errno. Only a directory's path can be found past 4,095 bytes. */
int fd_path(int fd, char **path);

/* Whether a link in /proc ends as the kernel ends that of a removed file. */
bool looks_deleted(const char *path);

/* A path that leads to our own descriptor `fd`. */
struct fd_link {
    char path[32];
};
struct fd_link link_to_fd(int fd);
