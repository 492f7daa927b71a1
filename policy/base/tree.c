#include "policy/base/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_DEPTH 512

static void remove_within(int directory, const char *name, unsigned depth)
{
    if (unlinkat(directory, name, 0) == 0 || unlinkat(directory, name, AT_REMOVEDIR) == 0 ||
        depth > MAX_DEPTH)
        return;
    (void)!fchmodat(directory, name, 0700, AT_SYMLINK_NOFOLLOW);
    const int fd = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    DIR *listing = fdopendir(fd);
    if (!listing) {
        close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_within(fd, entry->d_name, depth + 1);
    }
    closedir(listing);
    (void)unlinkat(directory, name, AT_REMOVEDIR);
}

void remove_tree_at(int directory, const char *name)
{
    remove_within(directory, name, 0);
}
