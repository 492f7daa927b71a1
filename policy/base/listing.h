/* The entries of a directory. */
#pragma once

#include <dirent.h>
#include <string.h>

static inline void cleanup_listing(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

#define AUTO_LISTING __attribute__((cleanup(cleanup_listing))) DIR *

/* Each but "." and "..". `listing` may be NULL. */
#define FOR_EACH_ENTRY(entry, listing)                                         \
    for (const struct dirent *entry; (listing) && (entry = readdir(listing));) \
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
