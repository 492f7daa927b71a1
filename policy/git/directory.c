#include "policy/git/directory.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "policy/base/cleanup.h"
#include "policy/base/memory.h"
#include "policy/base/path.h"
#include "policy/match/git_directory.h"
#include "policy/match/glob.h"

bool git_is_marker(const char *name)
{
    static const char *const markers[] = {"HEAD", "objects", "refs", "commondir", "worktrees"};
    for (size_t i = 0; i < ARRAY_LENGTH(markers); i++) {
        if (strcasecmp(name, markers[i]) == 0)
            return true;
    }
    return false;
}

/* A directory that cannot be searched may still be written, through a descriptor from before. */
static bool holds(int start, const char *directory, const char *name, const char *added)
{
    char buffer[PATH_MAX];
    struct text path = TEXT_IN(buffer);
    text_add(&path, directory);
    text_add(&path, "/");
    text_add(&path, name);
    struct stat status;
    return (added && strcmp(name, added) == 0) ||
           (!path.truncated && (fstatat(start, buffer, &status, AT_SYMLINK_NOFOLLOW) == 0 ||
                                (errno != ENOENT && errno != ENOTDIR)));
}

/* A worktree has its own HEAD, so the directory that it shares needs none. */
bool git_is_directory(int start, const char *path, const char *added)
{
    if (holds(start, path, "objects", added) && holds(start, path, "refs", added))
        return holds(start, path, "HEAD", added) || holds(start, path, "worktrees", added);
    return holds(start, path, "commondir", added) && holds(start, path, "HEAD", added);
}

const struct policy_rule *git_find_cover(const struct policy_image *image, const char *path,
                                         size_t length)
{
    /* No rule can name a control character. */
    AUTO_FREE char *probe = must_format("%.*s/\1/.git", (int)length, path);
    const struct verdict verdict = decide_path(image, POLICY_WRITE, probe);
    return verdict.judge == JUDGE_GIT_POINTER ? verdict.rule : NULL;
}

/* The end of the last directory in `path` that is called .git, or 0. */
static size_t find_by_name(const char *path)
{
    size_t end = 0;
    for (const char *at = path; (at = strcasestr(at, "/.git/")); at += strlen("/.git"))
        end = (size_t)(at - path) + strlen("/.git");
    return end;
}

/* Whether a linked worktree lies between a bare repository and `path`. */
static bool is_in_checkout(const char *path, size_t repository)
{
    struct span rest = span_of(path + repository + 1);
    if (git_directory_knows(span_take_name(&rest)))
        return false;
    for (; rest.length > 0; span_take_name(&rest)) {
        AUTO_FREE char *directory = must_format("%.*s", (int)(rest.start - path - 1), path);
        if (holds(AT_FDCWD, directory, ".git", NULL))
            return true;
    }
    return false;
}

size_t git_find_repository(const struct policy_image *image, const char *path, size_t plain,
                           bool *is_plain)
{
    const size_t parent = (size_t)(path_name(path) - path) - 1;
    const size_t named = find_by_name(path);
    const struct policy_rule *cover = git_find_cover(image, path, parent);
    if (!cover)
        return 0;
    if (named && strncasecmp(path + named, "/modules/", strlen("/modules/")) != 0 &&
        strncasecmp(path + named, "/worktrees/", strlen("/worktrees/")) != 0)
        return named; /* Git directories nest nowhere else. */

    AUTO_FREE char *directory = must_copy(path);
    for (size_t end = parent; end > named && end > plain && end >= cover->base_length;) {
        directory[end] = '\0';
        if (git_is_directory(AT_FDCWD, directory, NULL))
            return is_in_checkout(path, end) ? 0 : end;
        while (directory[--end] != '/')
            ;
    }
    if (is_plain)
        *is_plain = !named;
    return named;
}
