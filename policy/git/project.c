#include "policy/git/project.h"

#include <limits.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/memory.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

/* What makes git run code or look elsewhere, in a repository that the preset's globs may miss. */
static const struct {
    const char *name;
    const char *pattern;
    enum rule_judge judge;
} repository_files[] = {
    {"", "**/.git", JUDGE_GIT_POINTER},
    {"config", NULL, JUDGE_GIT_CONFIG},
    {"config.worktree", NULL, JUDGE_GIT_CONFIG},
    {"commondir", NULL, JUDGE_GIT_COMMONDIR},
    {"hooks", NULL, JUDGE_GIT_HOOKS},
    {"worktrees", "*/config", JUDGE_GIT_CONFIG},
    {"worktrees", "*/hooks", JUDGE_GIT_HOOKS},
    {"worktrees", "*/config.worktree", JUDGE_GIT_CONFIG},
    {"worktrees", "*/commondir", JUDGE_GIT_COMMONDIR},
    {"modules", "**/config", JUDGE_GIT_CONFIG},
    {"modules", "**/config.worktree", JUDGE_GIT_CONFIG},
    {"modules", "**/commondir", JUDGE_GIT_COMMONDIR},
    {"modules", "**/hooks", JUDGE_GIT_HOOKS},
    {"worktrees", "*/modules/**/config", JUDGE_GIT_CONFIG},
    {"worktrees", "*/modules/**/config.worktree", JUDGE_GIT_CONFIG},
    {"worktrees", "*/modules/**/commondir", JUDGE_GIT_COMMONDIR},
    {"worktrees", "*/modules/**/hooks", JUDGE_GIT_HOOKS},
};

/* The main checkout's own state, which it keeps among what all worktrees share. */
static const char *const main_checkout_files[] = {"HEAD", "index", "rebase-merge", "rebase-apply",
                                                  "sequencer"};

static bool is_too_wide(const char *directory, const char *home)
{
    return strcmp(directory, "/") == 0 || (home && path_is_within(home, directory));
}

static bool is_work_tree_top(const char *directory)
{
    AUTO_FREE char *git = must_format("%s/.git", directory);
    AUTO_FREE char *head = must_format("%s/HEAD", git);
    struct stat status;
    if (stat(git, &status) < 0 || (!S_ISREG(status.st_mode) && lstat(head, &status) < 0))
        return false;
    return !is_shared_directory(directory); /* Anyone can put a .git in /tmp. */
}

char *project_find(const char *cwd, const char *home)
{
    if (is_too_wide(cwd, home))
        return NULL;
    AUTO_FREE char *directory = must_copy(cwd);
    for (; !is_too_wide(directory, home); path_to_parent(directory)) {
        if (is_work_tree_top(directory))
            return TAKE_POINTER(directory);
    }
    return must_copy(cwd);
}

void git_rule_add(struct git_rule_list *list, const char *directory, const char *path,
                  struct git_rule rule)
{
    char whole[PATH_MAX];
    if (path_join(whole, sizeof(whole), directory, path) < 0)
        return; /* Git could not open it either. */
    rule.path = must_copy(whole);
    APPEND(list->items, list->count, rule);
}

static void protect_repository(const char *directory, struct git_rule_list *out)
{
    for (size_t i = 0; i < ARRAY_LENGTH(repository_files); i++) {
        git_rule_add(out, directory, repository_files[i].name,
                     (struct git_rule){.pattern = repository_files[i].pattern,
                                       .op = POLICY_WRITE,
                                       .flags = RULE_DENY | RULE_PRESET | (i == 0 ? RULE_EXACT : 0),
                                       .judge = repository_files[i].judge});
    }
}

static void protect_main_checkout(const struct git_repository *repository, const char *home,
                                  struct git_rule_list *out)
{
    const struct git_rule deny = {.op = POLICY_WRITE, .flags = RULE_DENY | RULE_PRESET};
    for (size_t i = 0; i < ARRAY_LENGTH(main_checkout_files); i++)
        git_rule_add(out, repository->common, main_checkout_files[i], deny);
    git_rule_add(out, repository->directory, "commondir", deny);
    git_rule_add(out, repository->directory, "gitdir", deny);

    /* It may lie in a tree that the preset grants, such as /tmp. */
    AUTO_FREE char *checkout = must_copy_parent(repository->common);
    if (strcmp(path_name(repository->common), ".git") == 0 && !is_too_wide(checkout, home)) {
        git_rule_add(
            out, checkout, "",
            (struct git_rule){.op = POLICY_WRITE, .flags = RULE_DENY | RULE_FENCE | RULE_PRESET});
    }
}

static void list_repository_rules(const char *project, const char *home,
                                  const struct git_repository *repository,
                                  struct git_rule_list *out)
{
    AUTO_FREE char *usual = must_format("%s/.git", project);
    const bool linked = strcmp(repository->directory, repository->common) != 0;
    if (strcmp(repository->directory, usual) != 0) {
        git_rule_add(out, usual, "",
                     (struct git_rule){.op = POLICY_WRITE, .flags = RULE_DENY | RULE_PRESET});
    }
    if (strcmp(repository->common, usual) != 0)
        protect_repository(repository->common, out);
    if (!repository->points_back || is_too_wide(repository->common, home))
        return;
    git_rule_add(out, repository->common, "",
                 (struct git_rule){.op = POLICY_WRITE, .flags = RULE_PROJECT | RULE_PRESET});
    if (linked)
        protect_main_checkout(repository, home, out);
}

void git_list_rules(const char *project, const char *home, struct git_rule_list *out)
{
    CLEANUP(git_repository_done) struct git_repository repository = {0};
    const bool found = project && git_repository_find(project, &repository);
    if (found)
        list_repository_rules(project, home, &repository, out);
    git_list_setting_rules(project, home, found ? &repository : NULL, out);
}

void git_rule_list_done(struct git_rule_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].path);
    free(list->items);
    *list = (struct git_rule_list){0};
}
