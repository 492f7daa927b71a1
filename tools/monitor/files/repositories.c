#include "tools/monitor/files/repositories.h"

#include <stdint.h>
#include <sys/stat.h>
#include <uthash.h>

#include "policy/base/cleanup.h"
#include "policy/base/memory.h"
#include "policy/base/path.h"

#define MAX_REPOSITORIES 65536

/* By inode, so that a repository is still known after a move. */
struct repository {
    uint64_t identity[2];
    UT_hash_handle hh;
};

static struct repository *created;

static bool identify(const char *entry, uint64_t identity[2])
{
    AUTO_FREE char *directory = must_copy(entry);
    path_to_parent(directory);
    struct stat status;
    if (lstat(directory, &status) < 0)
        return false;
    identity[0] = status.st_dev;
    identity[1] = status.st_ino;
    return true;
}

static struct repository *find(const char *entry)
{
    uint64_t identity[2] = {0};
    struct repository *found = NULL;
    if (created && identify(entry, identity))
        HASH_FIND(hh, created, identity, sizeof(identity), found);
    return found;
}

bool repository_is_ours(const char *entry)
{
    return find(entry) != NULL;
}

bool repository_is_new(const char *entry)
{
    AUTO_FREE char *config = must_format("%.*sconfig", (int)(path_name(entry) - entry), entry);
    struct stat status;
    return repository_is_ours(entry) || (lstat(config, &status) < 0 && errno == ENOENT);
}

void repository_note_created(const char *entry)
{
    if (find(entry) || HASH_COUNT(created) >= MAX_REPOSITORIES)
        return;
    struct repository *repository = must_allocate(sizeof(*repository));
    if (identify(entry, repository->identity))
        HASH_ADD(hh, created, identity, sizeof(repository->identity), repository);
    else
        free(repository);
}

void repository_forget(const char *entry)
{
    struct repository *repository = find(entry);
    if (repository) {
        HASH_DEL(created, repository);
        free(repository);
    }
}
