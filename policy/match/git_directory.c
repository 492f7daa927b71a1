#include "policy/match/git_directory.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "policy/match/glob.h"

#define FREE JUDGE_NONE
#define CLOSED JUDGE_COUNT

/* From gitrepository-layout(5) and git's source. The first row that matches decides. Each has
 * patterns for the path beneath the git directory, with spaces between them. */
static const struct row {
    const char *patterns;
    enum rule_judge judge;
} rows[] = {
    {"objects/info/alternates", JUDGE_GIT_ALTERNATES},
    {"objects/info/packs* objects/info/commit-graph* objects/info/commit-graphs/* "
     "objects/info/*.lock objects/info/tmp_*",
     FREE},
    {"objects/info/*/** objects/info/*", CLOSED},
    {"refs/**/*.lock FETCH_HEAD MERGE_HEAD", FREE},
    /* Git writes through a symbolic ref, wherever it leads. */
    {"refs/** packed-refs reftable/tables.list *_HEAD AUTO_MERGE BISECT_EXPECTED_REV "
     "NOTES_MERGE_PARTIAL NOTES_MERGE_REF",
     JUDGE_GIT_REFS},
    /* What lies in the last two is judged as the git directory that it becomes. */
    {"objects/** logs/** reftable/** lfs/** rr-cache/** lost-found/** modules/** "
     "worktrees/**",
     FREE},
    /* These can name programs and paths, and are disarmed when the run ends. */
    {"rebase-merge/** rebase-apply/** sequencer/** MERGE_RR MERGE_AUTOSTASH", FREE},
    {"HEAD", JUDGE_GIT_HEAD},
    {"index sharedindex.*", JUDGE_GIT_INDEX},
    {"config config.worktree", JUDGE_GIT_CONFIG},
    {"commondir", JUDGE_GIT_COMMONDIR},
    {"hooks/pre-push hooks/post-checkout hooks/post-commit hooks/post-merge", JUDGE_GIT_LFS_HOOK},
    {"hooks hooks/**", JUDGE_GIT_HOOKS},
    {"*.lock *MSG MERGE_MODE BISECT_* NOTES_MERGE_*/** "
     "NOTES_MERGE_* EDIT_DESCRIPTION REPLACE_EDITOBJ RENAMED-REF packed-refs* shallow* "
     "description gitdir locked gc.pid gc.log",
     FREE},
    {"info info/exclude info/attributes info/sparse-checkout info/refs* info/*.lock branches",
     FREE},
    /* Temporary files: git's, libgit2's and editors'. */
    {"index.* next-index-* sharedindex_* t?????? tmp* _git2_* fast_import_crash_* .*.sw? *~", FREE},
    /* What other tools keep here. */
    {"*.patch *.diff *.txt *.md *.log *.tmp *.bak gitk.cache filter-repo/** "
     "subtree-cache/**",
     FREE},
    {"remotes remotes/** branches/** info/** common common/** svn svn/** annex annex/**", CLOSED},
};

static const struct row *find_row(struct span path)
{
    for (const struct row *row = rows; row < rows + ARRAY_LENGTH(rows); row++) {
        for (const char *at = row->patterns; *at;) {
            const struct span pattern = {at, strcspn(at, " ")};
            if (glob_match_path(pattern, path, true))
                return row;
            at += pattern.length + (at[pattern.length] == ' ');
        }
    }
    return NULL;
}

/* Of the rows, only trees and names without a wildcard count. */
bool git_directory_knows(struct span name)
{
    for (const struct row *row = rows; row < rows + ARRAY_LENGTH(rows); row++) {
        for (const char *at = row->patterns; *at; at += strcspn(at, " "), at += *at == ' ') {
            if (strcspn(at, " /") == name.length && strncasecmp(at, name.start, name.length) == 0)
                return true;
        }
    }
    return false;
}

static bool is_dot_git(const char *path, size_t length)
{
    return length >= strlen("/.git") && strncasecmp(path + length - 5, "/.git", 5) == 0;
}

/* People keep linked worktrees inside a bare repository. */
static bool may_be_checkout(const char *path, size_t repository)
{
    struct span rest = span_of(path + repository + 1);
    return !is_dot_git(path, repository) && !git_directory_knows(span_take_name(&rest));
}

bool git_directory_may_nest(const char *path, size_t repository)
{
    const struct span rest = span_of(path + repository + 1);
    return glob_match_path(span_of("modules/*/**"), rest, false) ||
           glob_match_path(span_of("modules/*"), rest, false) ||
           glob_match_path(span_of("worktrees/*"), rest, false);
}

static struct verdict refuse(const char *reason)
{
    return (struct verdict){.reason = reason};
}

static bool is_in_new_repository(const struct access *access)
{
    return access->has_standing && access->has_standing(IN_NEW_REPOSITORY, access->path);
}

struct verdict git_directory_decide(const struct access *access)
{
    const enum action action = access->action;
    const char *path = access->path;
    const struct span rest = span_of(path + access->repository + 1);
    const bool tidies = action == ACT_REMOVE || action == ACT_SET_ATTRIBUTES;
    const struct verdict allowed = {.allowed = true};
    if (action == ACT_MAKE_SYMLINK || action == ACT_MAKE_SPECIAL)
        return refuse("a git directory may hold only files and directories");
    if (action != ACT_SET_ATTRIBUTES && access->type &&
        (span_equals(rest, "objects") || span_equals(rest, "refs") ||
         (action == ACT_REMOVE && span_equals(rest, "HEAD"))) &&
        !is_in_new_repository(access))
        return refuse(STAYS_A_REPOSITORY);

    const bool is_pointer = is_dot_git(path, strlen(path));
    if (is_pointer && !tidies && action != ACT_MAKE_DIRECTORY &&
        may_be_checkout(path, access->repository))
        return (struct verdict){.judge = JUDGE_GIT_POINTER};
    const struct row *row = is_pointer ? NULL : find_row(rest);
    if (row && row->judge != FREE && row->judge != CLOSED) {
        const size_t name = row->judge == JUDGE_GIT_HOOKS ? strlen("hooks") : rest.length;
        const bool may_break = row->judge == JUDGE_GIT_HEAD && is_in_new_repository(access);
        return (struct verdict){.judge = may_break ? JUDGE_GIT_REFS : row->judge,
                                .matched_length = access->repository + 1 + name};
    }
    if (tidies || (row && row->judge == FREE) ||
        (action == ACT_MAKE_DIRECTORY && !is_pointer && may_be_checkout(path, access->repository)))
        return allowed;
    return refuse("in a git directory, only the files that git is known to treat as data may be "
                  "written");
}
