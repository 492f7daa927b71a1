#include "tools/monitor/files/git_pointer.h"

#include <sys/stat.h>

#include "policy/base/cleanup.h"
#include "policy/base/linux/kernel.h"
#include "policy/base/lock.h"
#include "policy/base/path.h"
#include "policy/match/authorize.h"
#include "tools/monitor/files/claims.h"

#define TARGET_LIMIT 4096

static pthread_mutex_t targets_lock = PTHREAD_MUTEX_INITIALIZER;
static struct strings targets;

static bool remember(const char *target)
{
    HOLD(&targets_lock);
    return targets.count < TARGET_LIMIT ? (strings_add_new(&targets, target), true)
                                        : strings_have(&targets, target);
}

bool git_pointer_passes_through(const char *path)
{
    HOLD(&targets_lock);
    return ANY(INDEX_BELOW(i, targets.count), path_is_within(targets.items[i], path));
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

/* Writes where `value` leads from the file's directory, unless that depends on a symlink or could
 * come to: "a/.." would, if `a` became one. The place need not exist yet. */
static bool locate(struct git_review *review, const char *value, char target[PATH_MAX])
{
    const char *rest = value;
    while (strncmp(rest, "../", 3) == 0)
        rest += 3;
    AUTO_FREE char *ended = must_format("%s/", rest);
    if (strstr(ended, "/../") || path_join(target, PATH_MAX, review->directory, value) < 0)
        return false;
    review->error = review->call ? claims_take(review->call, target, false) : 0;
    return review->error == 0 && !has_symlink(target);
}

static struct verdict decide_inside(const struct git_review *review, const char *directory,
                                    const char *name)
{
    AUTO_FREE char *path = must_format("%s/%s", directory[1] ? directory : "", name);
    return authorize(review->image, &(struct access){ACT_WRITE, path, .type = 0});
}

static bool is_worktree_directory(const char *directory)
{
    AUTO_FREE char *parent = must_copy_parent(directory);
    return strcmp(path_name(parent), "worktrees") == 0;
}

bool git_is_submodule_directory(const char *directory)
{
    return strstr(directory, "/modules/") && strcmp(path_name(directory), ".git") != 0;
}

/* Being closed to this sandbox is not enough: another one may have prepared the place. */
static bool is_kept_by_git(const struct git_review *review, const char *directory)
{
    return (is_worktree_directory(directory) || git_is_submodule_directory(directory)) &&
           (is_in_repository_store(directory) ||
            decide_inside(review, directory, "config").judge == JUDGE_GIT_CONFIG);
}

static const char *accept_target(const struct git_review *review, const char *target)
{
    static const char *const names[] = {"config", "config.worktree", "commondir", "hooks"};
    if (ANY_OF(name, names, decide_inside(review, target, name).allowed))
        return "it would point git at settings and hooks that the sandbox can write";
    return remember(target) ? NULL : "this run has made too many worktrees and submodules";
}

static const char *found(const struct findings *findings, enum finding finding)
{
    return findings->texts[finding].count ? findings->texts[finding].items[0] : NULL;
}

static const char *pointer_in(const struct findings *findings)
{
    return found(findings, FOUND_POINTER) ?: found(findings, FOUND_OLD_POINTER);
}

static const char *check_pointer(struct git_review *review)
{
    char target[PATH_MAX];
    if (!pointer_in(review->findings))
        return NULL;
    if (!locate(review, pointer_in(review->findings), target))
        return "the path that it holds may have no symlink in it";
    if (found(review->findings, FOUND_POINTER) && !is_kept_by_git(review, target))
        return "it may point only into a repository's worktrees or modules";
    return accept_target(review, target);
}

static const char *check_commondir(struct git_review *review)
{
    /* Anywhere else, even an empty one would break the repository. */
    if (!is_worktree_directory(review->directory))
        return "it would point git at another directory's settings and hooks";
    char holder[PATH_MAX];
    char target[PATH_MAX];
    if (!pointer_in(review->findings))
        return NULL;
    if (path_join(holder, sizeof(holder), review->directory, "../..") < 0 ||
        !locate(review, pointer_in(review->findings), target) || strcmp(target, holder) != 0)
        return "it may point only at the repository that holds it";
    return accept_target(review, target);
}

/* Whether the `.git` file in `checkout` leads back to the directory under review. */
static bool points_back(const struct git_review *review, const char *checkout)
{
    AUTO_FREE char *path = must_format("%s/.git", checkout);
    AUTO_CLOSE const int file = open_plainly(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    /* A copy may write the configuration first. The sandbox could put the pointer there anyway. */
    if (file < 0)
        return file == -ENOENT && review->is_new &&
               decide_inside(review, checkout, ".git").judge == JUDGE_GIT_POINTER;
    CLEANUP(findings_done) struct findings findings = {0};
    if (judge_ask(&(struct judge_request){.judge = "git/pointer"}, (int[]){file, file, file},
                  &findings) ||
        !pointer_in(&findings))
        return false;
    char target[PATH_MAX];
    return path_join(target, sizeof(target), checkout, pointer_in(&findings)) == 0 &&
           strcmp(target, review->directory) == 0;
}

static const char *check_work_tree(struct git_review *review)
{
    const char *value = found(review->findings, FOUND_WORK_TREE);
    char checkout[PATH_MAX];
    if (!value)
        return NULL;
    if (!review->is_moved)
        return locate(review, value, checkout) && points_back(review, checkout) &&
                       remember(checkout)
                   ? NULL
                   : "core.worktree must name the submodule's own checkout, once";
    const struct access access = {ACT_WRITE, checkout, .type = 0};
    return path_join(checkout, sizeof(checkout), review->directory, value) == 0 &&
                   authorize(review->image, &access).allowed
               ? NULL
               : "from there, core.worktree would send git to files that are not writable";
}

const char *git_check_places(struct git_review *review, enum rule_judge judge)
{
    return judge == JUDGE_GIT_POINTER     ? check_pointer(review)
           : judge == JUDGE_GIT_COMMONDIR ? check_commondir(review)
                                          : check_work_tree(review);
}

bool git_is_symlink_probe(const char *path, const char *target)
{
    const char *name = path_name(path);
    return strcmp(target, "testing") == 0 && name[0] == 't' && strlen(name) == strlen("tXXXXXX") &&
           is_in_repository_store(path);
}
