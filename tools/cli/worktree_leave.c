/* Brings a disposable checkout's branch home. All in the checkout is the sandbox's work, so the
 * only git that sees it as a repository is upload-pack, which is made to serve untrusted ones. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/text.h"
#include "policy/base/tree.h"
#include "policy/git/provenance.h"
#include "policy/git/repository.h"
#include "tools/cli/git_command.h"
#include "tools/cli/worktree.h"

#define UPLOAD_PACK "--upload-pack=GIT_NO_LAZY_FETCH=1 git upload-pack --strict"

struct homecoming {
    const struct worktree *worktree;
    const char *project;
    char *repository; /* the checkout's .git */
    char *ref;
    char *refs; /* the checkout's, as ls-remote lists them */
    char *tip;
};

static void homecoming_done(struct homecoming *home)
{
    free(home->repository);
    free(home->ref);
    free(home->refs);
    free(home->tip);
}

static bool repository_has(const struct homecoming *home, const char *name)
{
    AUTO_FREE char *path = must_format("%s/%s", home->repository, name);
    return access(path, F_OK) == 0;
}

static int reject_special(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)walk;
    const bool is_plain = type == FTW_D || (type == FTW_F && S_ISREG(status->st_mode));
    /* A template directory may hold symlinked hooks, which upload-pack does not open. */
    const char *hooks = strstr(path, "/.git/hooks");
    return !is_plain && !(hooks && !strstr(hooks + 1, "/.git/"));
}

/* Through a symlink or an alternate, the fetch could copy in another repository's history, for a
 * later sandbox to read; and a FIFO would hang it. */
static bool is_self_contained(const struct homecoming *home)
{
    if (nftw(home->repository, reject_special, 32, FTW_PHYS) != 0 ||
        !repository_has(home, "objects") || repository_has(home, "commondir"))
        return false;
    AUTO_FREE char *path = must_format("%s/objects/info/alternates", home->repository);
    CLEANUP(bytes_done) struct bytes content = {0};
    if (read_file_at(AT_FDCWD, path, PATH_MAX, &content) == -ENOENT)
        return true;
    AUTO_FREE char *borrowed = git_pointer_parse(&content, "");
    AUTO_FREE char *resolved = borrowed && borrowed[0] == '/' ? realpath(borrowed, NULL) : NULL;
    AUTO_FREE char *expected = git_resolve(home->worktree->original.repository, "objects");
    return resolved && expected && strcmp(resolved, expected) == 0;
}

/* Takes the next line off ls-remote's output, which it cuts up. */
static bool next_ref(char **rest, const char **commit, const char **name)
{
    char *line = strsep(rest, "\n");
    *commit = strsep(&line, "\t");
    *name = line;
    return line != NULL;
}

static bool find_tip(struct homecoming *home)
{
    if (!is_self_contained(home))
        return false;
    home->refs = GIT(home->project, GIT_SILENT, "ls-remote", UPLOAD_PACK, home->repository);
    AUTO_FREE char *copy = must_copy(home->refs ? home->refs : "");
    const char *commit = NULL;
    const char *name = NULL;
    for (char *rest = copy; !home->tip && next_ref(&rest, &commit, &name);) {
        if (strcmp(name, home->ref) == 0)
            home->tip = must_copy(commit);
    }
    return home->tip != NULL;
}

/* Whether a stash, a tag, another branch or a detached HEAD holds what the original lacks. */
static bool has_other_commits(const struct homecoming *home)
{
    AUTO_FREE char *known = GIT(home->project, 0, "for-each-ref", "--format=%(objectname)");
    AUTO_FREE char *copy = must_copy(home->refs);
    const char *commit = NULL;
    const char *name = NULL;
    for (char *rest = copy; known && next_ref(&rest, &commit, &name);) {
        if (strncmp(name, "refs/remotes/origin/", 20) != 0 && !strchr(name, '^') &&
            !strstr(known, commit) &&
            !GIT_SUCCEEDS(home->project, GIT_SILENT, "cat-file", "-e", commit))
            return true;
    }
    return known == NULL;
}

/* Looks through a scratch repository that has no settings, so that no filter can run. */
static bool files_match_tip(const struct homecoming *home, const char *scratch)
{
    AUTO_FREE char *git_dir = must_format("--git-dir=%s", scratch);
    AUTO_FREE char *index = must_format("%s/index", home->repository);
    const char *checkout = home->worktree->checkout;
    const unsigned options = GIT_SILENT | GIT_NO_SETTINGS;
    if (!GIT_SUCCEEDS("/", GIT_SILENT, "clone", "--bare", "--shared", "--template=", home->project,
                      scratch))
        return false;
    setenv("GIT_INDEX_FILE", index, 1);
    const bool nothing_staged =
        GIT_SUCCEEDS("/", options, git_dir, "diff-index", "--cached", "--quiet", home->tip, "--");
    unsetenv("GIT_INDEX_FILE");
    /* Git does not look inside a submodule's directory. */
    AUTO_FREE char *directories = GIT("/", options, git_dir, "ls-tree", "-rd", home->tip);
    if (!nothing_staged || !directories || strstr(directories, "160000 commit ") ||
        !GIT_SUCCEEDS("/", options, git_dir, "read-tree", home->tip))
        return false;
    AUTO_FREE char *changed = GIT(checkout, options, git_dir, "--work-tree=.", "ls-files",
                                  "--modified", "--others", "--directory");
    return changed && !*changed;
}

/* In a tracked directory, git passes over a `.git` without a word. */
static int find_inner_repository(const char *path, const struct stat *status, int type,
                                 struct FTW *walk)
{
    (void)status, (void)type;
    return walk->level > 1 && strcmp(path + walk->base, ".git") == 0;
}

/* Errs towards yes. Ignored files count, since a .env or a database may be the only copy. */
static bool has_other_work(const struct homecoming *home)
{
    static const char *const stores[] = {"modules", "worktrees", "lfs"};
    if (ANY_OF(store, stores, repository_has(home, store)) ||
        nftw(home->worktree->checkout, find_inner_repository, 32, FTW_PHYS) != 0)
        return true;
    AUTO_FREE char *scratch = must_format("%s~scratch", home->worktree->checkout);
    remove_tree_at(AT_FDCWD, scratch);
    const bool found = has_other_commits(home) || !files_match_tip(home, scratch);
    remove_tree_at(AT_FDCWD, scratch);
    return found;
}

/* Never forced: what the branch already has in the original stays there. */
static bool fetch_branch(const struct homecoming *home)
{
    /* The branch must never pass for one that the user moved. */
    AUTO_FREE char *base = GIT(home->project, GIT_SILENT, "rev-parse", "--verify", "HEAD");
    AUTO_CLOSE const int ledger =
        ledger_open(home->worktree->state, home->worktree->original.repository);
    (void)(ledger_write(ledger, LEDGER_IMPORT_BASE, base ?: "")
               ?: ledger_write(ledger, LEDGER_IMPORT, home->tip));
    AUTO_FREE char *refspec = must_format("%s:%s", home->ref, home->ref);
    return GIT_SUCCEEDS(home->project, 0, "fetch", "--quiet", "--no-tags", "--no-prune",
                        "--no-recurse-submodules", UPLOAD_PACK, home->repository, refspec);
}

static void show_branch(const struct homecoming *home)
{
    const char *branch = home->worktree->branch;
    AUTO_FREE char *range = must_format("HEAD...%s", home->ref);
    AUTO_FREE char *changes = GIT(home->project, GIT_SILENT, "diff", "--stat=80", "--stat-count=40",
                                  "--no-color", "--no-ext-diff", "--no-textconv", range, "--");
    say("the work is on branch %s", branch);
    for (char *rest = changes; rest && rest[0];)
        say("%s", strsep(&rest, "\n"));
    say("to review it:  git diff HEAD...%s", branch);
    say("to merge it:   git merge %s", branch);
    say("to discard it: git branch -D %s", branch);
}

static void keep_checkout(const struct worktree *worktree, const char *why)
{
    struct text path = TEXT_OF(2 * (size_t)PATH_MAX);
    text_add_shell_word(&path, worktree->checkout);
    say("the checkout is kept, since %s", why);
    say("to go on there: agentguard --worktree=%s COMMAND", worktree->name);
    say("to delete it:   rm -rf %s", path.data);
}

void worktree_leave(const struct worktree *worktree)
{
    CLEANUP(homecoming_done)
    struct homecoming home = {
        .worktree = worktree,
        .project = worktree->original.project,
        .repository = must_format("%s/.git", worktree->checkout),
        .ref = must_format("refs/heads/%s", worktree->branch),
    };
    if (!find_tip(&home)) {
        keep_checkout(worktree, "its branch is gone or its repository is damaged; nothing was "
                                "brought back");
        return;
    }
    if (GIT_SUCCEEDS(home.project, GIT_SILENT, "merge-base", "--is-ancestor", home.tip, "HEAD")) {
        say("no new commits on branch %s", worktree->branch);
    } else if (fetch_branch(&home)) {
        show_branch(&home);
    } else {
        keep_checkout(worktree, "its branch could not be fetched; if the original's branch of that "
                                "name has diverged or is checked out, rename it and run again");
        return;
    }
    if (has_other_work(&home))
        keep_checkout(worktree, "it may hold uncommitted files or other commits");
    else
        remove_tree_at(AT_FDCWD, worktree->checkout);
}
