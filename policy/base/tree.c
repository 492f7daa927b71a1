#include "policy/base/tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/base/cleanup.h"
#include "policy/base/listing.h"

#define MAX_DEPTH 512

static void remove_within(int directory, const char *name, unsigned depth)
{
    if (unlinkat(directory, name, 0) == 0 || unlinkat(directory, name, AT_REMOVEDIR) == 0 ||
        depth > MAX_DEPTH)
        return;
    (void)!fchmodat(directory, name, 0700, AT_SYMLINK_NOFOLLOW);
    const int fd = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_LISTING listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        cleanup_close(&fd);
    FOR_EACH_ENTRY(entry, listing)
        remove_within(fd, entry->d_name, depth + 1);
    (void)unlinkat(directory, name, AT_REMOVEDIR);
}

void remove_tree_at(int directory, const char *name)
{
    remove_within(directory, name, 0);
}
