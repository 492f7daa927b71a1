#include "tools/monitor/files/transient.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <uthash.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"
#include "policy/base/linux/kernel.h"
#include "policy/base/lock.h"
#include "policy/base/memory.h"
#include "policy/base/path.h"
#include "policy/base/tree.h"

#define MAX_ENTRIES 65536

struct entry {
    char *path;
    UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *ours;

bool transient_is_anothers(const char *entry)
{
    const bool is_free = is_free_name(entry);
    struct entry *found = NULL;
    HOLD(&lock);
    HASH_FIND_STR(ours, entry, found);
    if (!found && is_free && HASH_COUNT(ours) < MAX_ENTRIES) {
        found = must_allocate(sizeof(*found));
        found->path = must_copy(entry);
        HASH_ADD_KEYPTR(hh, ours, found->path, (unsigned)strlen(entry), found);
    }
    return !found;
}

static void remove_entry(const char *entry)
{
    AUTO_FREE char *parent = must_copy(entry);
    path_to_parent(parent);
    AUTO_CLOSE const int directory = open_plainly(AT_FDCWD, parent, O_PATH | O_DIRECTORY, 0);
    /* The run may have taken away the right to remove what it left there. */
    struct stat status;
    if (fstat(directory, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU)
        (void)chmod(parent, (status.st_mode & ALLPERMS) | S_IRWXU);
    remove_tree_at(directory, path_name(entry));
}

void transient_remove_all(void)
{
    for (const struct entry *entry = ours; entry; entry = entry->hh.next)
        remove_entry(entry->path);
}
