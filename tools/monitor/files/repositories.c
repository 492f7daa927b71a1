#include "tools/monitor/files/repositories.h"

#include <stdint.h>
#include <sys/stat.h>
#include <uthash.h>

#include "policy/base/cleanup.h"
#include "policy/base/lock.h"
#include "policy/base/memory.h"
#include "policy/base/path.h"

#define MAX_REPOSITORIES 65536

/* By inode, so that a repository is still known after a move. */
struct repository {
    uint64_t identity[2];
    UT_hash_handle hh;
};

enum update {
    KEEP,
    ADD,
    FORGET,
};

/* Returns whether the directory that holds `entry` was known. */
static bool look_up(const char *entry, enum update update)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct repository *created;
    AUTO_FREE char *directory = must_copy_parent(entry);
    struct stat status;
    if (lstat(directory, &status) < 0)
        return false;
    const struct repository wanted = {.identity = {status.st_dev, status.st_ino}};
    struct repository *found = NULL;
    HOLD(&lock);
    HASH_FIND(hh, created, wanted.identity, sizeof(wanted.identity), found);
    const bool was_known = found != NULL;
    if (found && update == FORGET) {
        HASH_DEL(created, found);
        free(found);
    } else if (!found && update == ADD && HASH_COUNT(created) < MAX_REPOSITORIES) {
        found = memcpy(must_allocate(sizeof(wanted)), &wanted, sizeof(wanted));
        HASH_ADD(hh, created, identity, sizeof(found->identity), found);
    }
    return was_known;
}

bool repository_is_ours(const char *entry)
{
    return look_up(entry, KEEP);
}

bool repository_is_new(const char *entry)
{
    AUTO_FREE char *config = must_format("%.*sconfig", (int)(path_name(entry) - entry), entry);
    struct stat status;
    return repository_is_ours(entry) || (lstat(config, &status) < 0 && errno == ENOENT);
}

void repository_note_created(const char *entry)
{
    look_up(entry, ADD);
}

void repository_forget(const char *entry)
{
    look_up(entry, FORGET);
}
