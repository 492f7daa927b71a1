/* Judges `.git` files and `commondir`, which tell git where to find its settings and hooks. */
#include "tools/monitor/files/git_pointer.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/base/cleanup.h"
#include "policy/base/memory.h"
#include "policy/base/path.h"
#include "policy/git/repository.h"
#include "tools/monitor/files/content.h"

#define TARGET_LIMIT 4096

static pthread_mutex_t targets_lock = PTHREAD_MUTEX_INITIALIZER;
static struct strings targets;

static bool refuse(struct text *reason, const char *why)
{
    text_add(reason, why);
    return false;
}

static bool remember(const char *target)
{
    pthread_mutex_lock(&targets_lock);
    bool known = false;
    for (size_t i = 0; i < targets.count && !known; i++)
        known = strcmp(targets.items[i], target) == 0;
    if (!known && targets.count < TARGET_LIMIT) {
        strings_add(&targets, target);
        known = true;
    }
    pthread_mutex_unlock(&targets_lock);
    return known;
}

/* Whether `path` is `within` (such as "/.git/modules") or lies beneath one. */
static bool passes(const char *path, const char *within)
{
    const size_t length = strlen(within);
    for (const char *found = path; (found = strcasestr(found, within)); found++) {
        if (found[length] == '\0' || found[length] == '/')
            return true;
    }
    return false;
}

static bool is_in_repository_store(const char *path)
{
    return passes(path, "/.git/modules") || passes(path, "/.git/worktrees");
}

bool git_pointer_passes_through(const char *path)
{
    /* Pointers from before this run lead here too, and git itself keeps no symlinks here. */
    bool found = is_in_repository_store(path);
    pthread_mutex_lock(&targets_lock);
    for (size_t i = 0; i < targets.count && !found; i++)
        found = path_is_within(targets.items[i], path);
    pthread_mutex_unlock(&targets_lock);
    return found;
}

static bool has_symlink(const char *path)
{
    AUTO_FREE char *step = must_copy(path);
    for (; step[1] != '\0'; path_to_parent(step)) {
        struct stat status;
        if (lstat(step, &status) == 0 ? S_ISLNK(status.st_mode) : errno != ENOENT)
            return true;
    }
    return false;
}

/* Writes where `value` leads from the resolved `directory`, unless that depends on a symlink or
 * could come to: "a/.." would, if `a` became one. The place need not exist yet. */
static bool locate(char target[PATH_MAX], const char *directory, const char *value)
{
    const char *rest = value;
    while (strncmp(rest, "../", 3) == 0)
        rest += 3;
    return !passes(rest, "/..") && path_join(target, PATH_MAX, directory, value) == 0 &&
           !has_symlink(target);
}

static bool locate_content(char target[PATH_MAX], const struct content_change *change,
                           const char *prefix)
{
    AUTO_FREE char *value = git_pointer_parse(&change->proposed, prefix);
    AUTO_FREE char *directory = must_copy(change->path);
    path_to_parent(directory);
    return value && locate(target, directory, value);
}

static struct verdict decide_inside(const struct policy_image *image, const char *directory,
                                    const char *name)
{
    AUTO_FREE char *path = must_format("%s/%s", directory[1] ? directory : "", name);
    return decide_path(image, POLICY_WRITE, path);
}

static bool can_be_filled(const struct policy_image *image, const char *directory)
{
    static const char *const names[] = {"config", "config.worktree", "commondir", "hooks"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (decide_inside(image, directory, names[i]).allowed)
            return true;
    }
    return false;
}

static bool is_worktree_directory(const char *directory)
{
    AUTO_FREE char *parent = must_copy(directory);
    path_to_parent(parent);
    return strcmp(path_name(parent), "worktrees") == 0;
}

bool git_is_submodule_directory(const char *directory)
{
    return strstr(directory, "/modules/") && strcmp(path_name(directory), ".git") != 0;
}

/* Being closed to this sandbox is not enough: another one may have prepared the place. */
static bool is_kept_by_git(const struct policy_image *image, const char *directory)
{
    return (is_worktree_directory(directory) || git_is_submodule_directory(directory)) &&
           (is_in_repository_store(directory) ||
            decide_inside(image, directory, "config").judge == JUDGE_GIT_CONFIG);
}

static bool accept_target(const struct policy_image *image, const char *target, struct text *reason)
{
    if (can_be_filled(image, target))
        return refuse(reason,
                      "it would point git at settings and hooks that the sandbox can write");
    return remember(target) ||
           refuse(reason, "this run has made too many worktrees and submodules");
}

bool judge_git_pointer(const struct content_change *change, struct text *reason)
{
    if (change->proposed.length == 0)
        return true; /* Git stops at an empty one. */
    char target[PATH_MAX];
    if (!locate_content(target, change, GIT_POINTER_PREFIX))
        return refuse(reason, "it must be one line, \"gitdir: PATH\", with no symlink in PATH");
    const bool only_moved =
        change->current.length == change->proposed.length &&
        memcmp(change->current.data, change->proposed.data, change->current.length) == 0;
    if (!only_moved && !is_kept_by_git(change->image, target))
        return refuse(reason, "it may point only into a repository's worktrees or modules");
    return accept_target(change->image, target, reason);
}

bool judge_git_commondir(const struct content_change *change, struct text *reason)
{
    AUTO_FREE char *place = must_copy(change->path);
    path_to_parent(place);
    /* Anywhere else, even an empty one would break the repository. */
    if (!is_worktree_directory(place))
        return refuse(reason, "it would point git at another directory's settings and hooks");
    if (change->proposed.length == 0)
        return true;
    path_to_parent(place);
    path_to_parent(place);
    char target[PATH_MAX];
    if (!locate_content(target, change, "") || strcmp(target, place) != 0)
        return refuse(reason, "it may point only at the repository that holds it");
    return accept_target(change->image, target, reason);
}

bool git_accept_work_tree(const struct content_change *change, const char *value)
{
    AUTO_FREE char *directory = must_copy(change->path);
    path_to_parent(directory);
    char checkout[PATH_MAX];
    if (!value || !locate(checkout, directory, value))
        return false;
    CLEANUP(git_repository_done) struct git_repository repository = {0};
    if (git_repository_find(checkout, &repository))
        return strcmp(repository.directory, directory) == 0 && remember(checkout);
    /* A copy may write the configuration first. The sandbox could put the pointer there anyway. */
    return change->current.length == 0 &&
           decide_inside(change->image, checkout, ".git").judge == JUDGE_GIT_POINTER &&
           remember(checkout);
}

bool git_is_symlink_probe(const char *path, const char *target)
{
    const char *name = path_name(path);
    return strcmp(target, "testing") == 0 && name[0] == 't' && strlen(name) == strlen("tXXXXXX") &&
           is_in_repository_store(path);
}
