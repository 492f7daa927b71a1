/* Remotes, signing and hooks. Git reads its own settings, which runs nothing. */
#include "policy/base/cleanup.h"
#include "policy/base/listing.h"
#include "policy/base/path.h"
#include "policy/git/provenance.h"
#include "policy/git/repository.h"
#include "policy/match/push.h"
#include "tools/cli/checkup.h"
#include "tools/cli/git_command.h"

#define SETTING(checkup, ...) \
    GIT((checkup)->policy->places.project, GIT_SILENT, "config", __VA_ARGS__)

/* The user's PATH may hold the project's node_modules/.bin, with a `git` in it. */
static void drop_writable_from_path(const struct policy *policy)
{
    AUTO_FREE char *given = must_copy(getenv("PATH") ?: "");
    AUTO_FREE char *kept = must_copy("");
    for (char *rest = given; rest;) {
        const char *entry = strsep(&rest, ":");
        AUTO_FREE char *directory = *entry == '/' ? realpath(entry, NULL) : NULL;
        if (directory && !path_is_within(directory, policy->places.project) &&
            !decide_path(policy->image, POLICY_WRITE, directory).allowed)
            free(TAKE(kept, must_format("%s%s:", kept, directory)));
    }
    AUTO_FREE char *path = must_format("%s/usr/bin", kept);
    setenv("PATH", path, true);
}

static void check_remote(struct checkup *checkup, const char *repository,
                         const struct git_entry *remote)
{
    const struct policy *policy = checkup->policy;
    const char *name = remote->subsection, *url = remote->value;
    AUTO_FREE char *source = must_format("remote.%s.%s", name, remote->name);
    const bool is_local = strchr("/.", *url) || strncmp(url, "file:", 5) == 0;
    AUTO_FREE char *place = is_local ? git_resolve(policy->places.project, url) : NULL;
    AUTO_FREE char *problem = must_format(
        "%s %s", strncmp(url, "http", 4) ? "fetching from and pushing to" : "pushing to", name);
    if (decide_push(policy->image, name).allowed ||
        (place && decide_path(policy->image, POLICY_WRITE, place).allowed))
        return;
    if (strpbrk(name, ":/") || push_rule_problem(name) ||
        remote_is_marked(policy->places.state, policy->places.home, repository, remote))
        checkup_advise(checkup, source, problem,
                       "a sandbox added this remote, or its name cannot be granted; if you trust "
                       "its URL: agentguard allow push URL");
    else
        checkup_offer(checkup, source, problem, POLICY_PUSH, name);

    AUTO_FREE char *login =
        strstr(url, "github.com") ? checkup_read(checkup, "~/.config/gh/hosts.yml") : NULL;
    if (login && !json_member(policy->broker.credentials, "GH_TOKEN"))
        checkup_offer(checkup, "~/.config/gh", "gh's login is closed", POLICY_CREDENTIAL,
                      "GH_TOKEN");
}

static void check_remotes(struct checkup *checkup, const char *repository)
{
    AUTO_FREE char *lines = SETTING(checkup, "--get-regexp", "^remote\\..*\\.(push)?url$");
    for (char *rest = lines, *url; (url = strsep(&rest, "\n"));) {
        char *key = strsep(&url, " ");
        char *last = strrchr(key, '.');
        if (!url || !*url || strncmp(key, "remote.", 7) != 0 || last < key + 7)
            continue;
        *last = '\0';
        check_remote(checkup, repository, &(struct git_entry){"remote", key + 7, last + 1, url});
    }
}

static void check_signing(struct checkup *checkup)
{
    for (const char *const *key = WORDS("commit.gpgSign", "tag.gpgSign"); *key; key++) {
        AUTO_FREE char *value = SETTING(checkup, "--type=bool", *key);
        if (value && strcmp(value, "true") == 0 && !decide_sign(checkup->policy->image).allowed)
            checkup_offer(checkup, *key, "signing, since the key is closed", POLICY_SIGN, "true");
    }
}

/* A hook runs inside, so the files in home that it names must be readable there. */
static void check_hook(struct checkup *checkup, const char *path)
{
    const struct places *places = &checkup->policy->places;
    AUTO_FREE char *text = checkup_read(checkup, path);
    const char *name =
        path_is_within(path, places->project) ? path + strlen(places->project) + 1 : path;
    for (char *rest = text; rest;) {
        const char *word = strsep(&rest, " \t\r\n\"'`=!;|&<>()");
        for (const char *const *start = WORDS("~", "$HOME", "${HOME}", places->home); *start;
             start++) {
            const size_t length = strlen(*start);
            if (strncmp(word, *start, length) != 0 || word[length] != '/')
                continue;
            AUTO_FREE char *file = git_resolve(places->home, word + length + 1);
            if (file)
                checkup_need(checkup, name, POLICY_READ, file);
        }
    }
}

static void check_hooks_in(struct checkup *checkup, const char *directory)
{
    AUTO_LISTING listing = directory ? opendir(directory) : NULL;
    FOR_EACH_ENTRY(entry, listing) {
        AUTO_FREE char *path = must_format("%s/%s", directory, entry->d_name);
        if (!strchr(entry->d_name, '.'))
            check_hook(checkup, path);
    }
}

static void check_hooks(struct checkup *checkup, const char *repository)
{
    const struct places *places = &checkup->policy->places;
    /* The last value is git_command()'s own. */
    AUTO_FREE char *values = SETTING(checkup, "--type=path", "--get-all", "core.hooksPath");
    char *own = values ? strrchr(values, '\n') : NULL;
    if (own)
        *own = '\0';
    const char *chosen = !own ? NULL : strrchr(values, '\n') ? strrchr(values, '\n') + 1 : values;
    AUTO_FREE char *hooks = git_resolve(chosen ? places->project : repository, chosen ?: "hooks");
    AUTO_FREE char *husky = git_resolve(places->project, ".husky");
    AUTO_FREE char *start_up = git_resolve(places->home, ".config/husky/init.sh");
    if (hooks)
        checkup_need(checkup, "core.hooksPath", POLICY_READ, hooks);
    check_hooks_in(checkup, hooks);
    check_hooks_in(checkup, husky);
    if (husky && start_up)
        checkup_need(checkup, ".husky", POLICY_READ, start_up);

    static const char *const installers[][2] = {{".husky", "husky"},
                                                {".pre-commit-config.yaml", "pre-commit"},
                                                {"lefthook.yml", "lefthook"}};
    AUTO_FREE char *installed = hooks ? git_resolve(hooks, "pre-commit") : NULL;
    INDEX_BELOW(i, installed ? 0 : ARRAY_LENGTH(installers))
    {
        AUTO_FREE char *settings = git_resolve(places->project, installers[i][0]);
        AUTO_FREE char *problem = must_format("installing %s's hooks", installers[i][1]);
        if (settings)
            checkup_advise(
                checkup, installers[i][0], problem,
                "no rule is safe, since git runs them outside; install them there, once");
    }
}

void check_git(struct checkup *checkup)
{
    CLEANUP(git_repository_done) struct git_repository repository = {0};
    if (!git_repository_find(checkup->policy->places.project, &repository))
        return;
    drop_writable_from_path(checkup->policy);
    git_forget_repository();
    check_remotes(checkup, repository.common);
    check_signing(checkup);
    check_hooks(checkup, repository.common);
}
