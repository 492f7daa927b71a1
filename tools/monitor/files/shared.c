#include "tools/monitor/files/shared.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "policy/base/file.h"
#include "policy/base/memory.h"
#include "policy/base/tree.h"
#include "policy/match/authorize.h"

#define MAX_ENTRIES 65536

struct entry {
    UT_hash_handle hh;
    struct stat status;
    char path[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries;

void shared_note_made(const struct policy_image *image, const struct place *place)
{
    const size_t length = shared_entry_length(image, place->path);
    if (length == 0 || place->path[length] || decide_path(image, POLICY_WRITE, place->path).allowed)
        return;
    AUTO_FREE struct entry *made = must_allocate(sizeof(*made) + length + 1);
    memcpy(made->path, place->path, length);
    const bool exists = lstat(made->path, &made->status) == 0;
    AUTO_FREE struct entry *old = NULL;
    pthread_mutex_lock(&lock);
    HASH_FIND(hh, entries, made->path, length, old);
    if (old)
        HASH_DEL(entries, old);
    if (exists && HASH_COUNT(entries) < MAX_ENTRIES) {
        HASH_ADD(hh, entries, path, length, made);
        made = NULL;
    }
    pthread_mutex_unlock(&lock);
}

bool shared_is_ours(const char *path)
{
    const size_t start = strlen(path[1] == 't' ? "/tmp/" : "/dev/shm/");
    const size_t length = start + strcspn(path + start, "/");
    AUTO_FREE char *name = must_format("%.*s", (int)length, path);
    struct stat status;
    if (lstat(name, &status) < 0)
        return false;
    const struct entry *found = NULL;
    pthread_mutex_lock(&lock);
    HASH_FIND(hh, entries, name, length, found);
    const bool is_ours = found && is_same_inode(&found->status, &status);
    pthread_mutex_unlock(&lock);
    return is_ours;
}

void shared_remove_all(void)
{
    for (const struct entry *entry = entries; entry; entry = entry->hh.next) {
        if (shared_is_ours(entry->path))
            remove_tree_at(AT_FDCWD, entry->path);
    }
}

void shared_list(struct strings *out)
{
    pthread_mutex_lock(&lock);
    for (const struct entry *entry = entries; entry; entry = entry->hh.next)
        strings_add(out, entry->path);
    pthread_mutex_unlock(&lock);
}
