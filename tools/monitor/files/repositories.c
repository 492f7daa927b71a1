#include "tools/monitor/files/repositories.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <uthash.h>

#include "policy/base/file.h"
#include "policy/base/lock.h"
#include "policy/base/memory.h"
#include "policy/base/path.h"
#include "policy/git/directory.h"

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

/* Counts the changes that may have put a git directory where there was none. */
static atomic_uint generation;

/* Returns whether the directory was known. */
static bool look_up(const struct stat *status, enum update update)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct repository *made;
    const struct repository wanted = {.identity = {status->st_dev, status->st_ino}};
    struct repository *found = NULL;
    HOLD(&lock);
    HASH_FIND(hh, made, wanted.identity, sizeof(wanted.identity), found);
    const bool was_known = found != NULL;
    if (found && update == FORGET) {
        HASH_DEL(made, found);
        free(found);
    } else if (!found && update == ADD && HASH_COUNT(made) < MAX_REPOSITORIES) {
        found = memcpy(must_allocate(sizeof(wanted)), &wanted, sizeof(wanted));
        HASH_ADD(hh, made, identity, sizeof(found->identity), found);
    }
    return was_known;
}

void repository_note_made(int directory)
{
    struct stat status;
    generation++;
    if (fstat(directory, &status) == 0)
        look_up(&status, ADD);
}

void repository_note_gone(const struct stat *status, bool is_removed)
{
    if (is_removed)
        look_up(status, FORGET);
    else
        generation++;
}

bool repository_is_users(const char *directory)
{
    struct stat status;
    return (lstat(directory, &status) < 0 || !look_up(&status, KEEP)) &&
           git_is_directory(AT_FDCWD, directory, NULL);
}

/* Git stops at a worktree's directory that is damaged, so those may go. */
bool repository_is_old(const char *directory)
{
    AUTO_FREE char *objects = must_format("%s/objects", directory);
    return !is_free_name(objects) && repository_is_users(directory);
}

bool repository_is_new(const char *entry)
{
    AUTO_FREE char *directory = must_copy_parent(entry);
    if (repository_is_old(directory))
        return false;
    char *hooks = NULL;
    for (char *at = directory; (at = strcasestr(at, "/hooks")); at++)
        hooks = at[6] == '/' || !at[6] ? at : hooks;
    if (!hooks || git_is_directory(AT_FDCWD, directory, NULL))
        return true;
    *hooks = '\0';
    return !repository_is_old(directory);
}

bool repository_needs(const struct policy_image *image, const char *path)
{
    AUTO_FREE char *parent = must_copy_parent(path);
    return ((git_is_marker(path_name(path)) && repository_is_old(parent)) ||
            repository_is_old(path)) &&
           git_find_cover(image, path, strlen(path));
}

bool repository_is_completed_by(const struct policy_image *image, const struct place *place)
{
    const char *name = path_name(place->path);
    if (place->exists || !git_is_marker(name))
        return false;
    char folded[NAME_MAX + 1] = "";
    for (size_t i = 0; name[i]; i++)
        folded[i] = (char)(name[4] || tolower(*name) == 'r' ? tolower(name[i]) : toupper(name[i]));
    return git_is_directory(place->directory, ".",
                            image->flags & IMAGE_FOLD_CASE ? folded : name) &&
           !git_is_directory(place->directory, ".", NULL) &&
           git_find_cover(image, place->path, (size_t)(name - place->path) - 1);
}

/* Another sandbox may have made a git directory unseen, so what matters in one is never cached. */
static bool would_matter(const char *path)
{
    static const char *const parts[] = {"/config",   "/hooks",   "/index", "/commondir",
                                        "/HEAD",     "/info/",   "/logs/", "/remotes",
                                        "/branches", "/rebase-", "/refs/"};
    const char *tail = path_name(path) - 1;
    while (tail > path && *--tail != '/')
        ;
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
        if (strstr(tail, parts[i]))
            return true;
    }
    return false;
}

size_t repository_of(const struct policy_image *image, const struct place *place, bool is_special)
{
    /* Looking at each directory above costs more than the change, and most changes are near the
     * last one. This is the last directory that no git directory held, with a slash after it. */
    static _Thread_local char plain[PATH_MAX];
    static _Thread_local unsigned plain_generation;
    const char *path = place->path;
    if (*path != '/' || !path[1])
        return 0;
    const size_t length = (size_t)(path_name(path) - path);
    if (repository_is_completed_by(image, place))
        return length - 1;

    const unsigned now = generation;
    size_t shared = 0;
    if (plain_generation == now && !is_special && !would_matter(path)) {
        for (size_t i = 0; plain[i] && plain[i] == path[i]; i++)
            shared = plain[i] == '/' ? i : shared;
    }
    if (shared + 1 == length)
        return 0;
    bool is_plain = false;
    const size_t repository = git_find_repository(image, path, shared, &is_plain);
    if (is_plain && length < sizeof(plain)) {
        memcpy(plain, path, length);
        plain[length] = '\0';
        plain_generation = now;
    }
    return repository;
}
