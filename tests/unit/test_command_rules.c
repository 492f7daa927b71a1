#include <criterion/criterion.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/text.h"
#include "policy/match/decide.h"
#include "tests/unit/policy_fixture.h"

TestSuite(commands, .init = fixture_init, .fini = fixture_fini);

static bool may_run(const char *line)
{
    AUTO_FREE char *copy = must_copy(line);
    const char *argv[16] = {0};
    size_t count = 0;
    for (char *rest = copy; rest;)
        argv[count++] = strsep(&rest, " ");
    return decide_command(fixture_policy.image, argv[0], argv).allowed;
}

Test(commands, rules_match_by_name_operands_and_options)
{
    static const char *const cases[][3] = {
        /* rule, a command that it matches, one that it does not */
        {"git push", "/usr/bin/git -C x push", "git commit -m push"},
        {"git push", "git -c a=b --no-pager push origin", "git -C push status"},
        {"git push", "git --git-dir=x push", "git --no-pager log push"},
        {"/opt/bin/tool", "tool a", "toolbox a"},
        {"tool x --force", "tool x y --force=yes", "tool x --force-with-lease"},
        {"tool x --force", "tool --force x", "tool x -- --force"},
        {"tool --dry-run", "tool --dry-run", "tool --dry-run=false"},
        {"rm -rf", "rm -f x -r", "rm -r x"},
        {"rm -r", "rm -fvr x", "rm --dir x"},
        {"find -delete", "find . -delete", "find . -depth -ls -type d"},
        {"kubectl delete ns", "kubectl -n x delete ns y", "kubectl get delete ns"},
        {"cargo yeet", "cargo +nightly yeet", "cargo run yeet"},
        {"mkfs.* /dev/*", "mkfs.ext4 -F /dev/sda", "mkfs.ext4 disk.img"},
        {"echo '*'", "echo *", "echo x"},
        {"tool -- -x", "tool -- -x", "tool -x"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *policy = must_format("{\"run\": {\"deny\": [\"%s\"]}}", cases[i][0]);
        fixture_load(policy);
        cr_expect_not(may_run(cases[i][1]), "%s: %s", cases[i][0], cases[i][1]);
        cr_expect(may_run(cases[i][2]), "%s: %s", cases[i][0], cases[i][2]);
    }
}

Test(commands, the_preset_stops_publishing_but_not_ordinary_work)
{
    fixture_load(NULL);
    cr_expect_not(may_run("git push -uf origin") || may_run("git push origin +main") ||
                  may_run("git push origin :old") || may_run("npm publish") || may_run("sudo id"));
    cr_expect(may_run("git push -u origin a:b") && may_run("npm publish --dry-run") &&
              may_run("npm run publish") && may_run("git commit -f"));
    cr_expect(command_has_rules(fixture_policy.image, "/bin/git"));
    cr_expect_not(command_has_rules(fixture_policy.image, "/bin/cat"));
    cr_expect(decide_command(fixture_policy.image, "git", (const char *[]){NULL}).allowed);
}

Test(commands, the_most_specific_wins_but_no_earlier_allow_undoes_a_deny)
{
    fixture_load("{\"run\": {\"deny\": [\"git push\", \"npm\", \"a\"],"
                 "\"allow\": [\"git push --dry-run\", \"cargo\", \"gem push\", \"a\"]}}");
    cr_expect(may_run("git push --dry-run") && may_run("gem push x"));
    cr_expect_not(may_run("git push") || may_run("npm publish --dry-run") ||
                  may_run("cargo publish") || may_run("a"));
}

static bool keeps(const char *name)
{
    return decide_variable(fixture_policy.image, name).allowed;
}

Test(commands, variables_that_look_secret_are_removed)
{
    static const char *const kept[] = {"PATH=TOKEN",
                                       "PWD",
                                       "OLDPWD",
                                       "KEYMAP",
                                       "GIT_AUTHOR_NAME",
                                       "NPM_TOKEN=x",
                                       "CLOUD_KEY",
                                       "CORP_OPEN",
                                       "TOKENIZERS_PARALLELISM",
                                       "GIT_CONFIG_KEY_0"};
    static const char *const removed[] = {"DEMO_TOKEN=x", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD",
                                          "npm_config__authToken", "CORP_X"};
    fixture_load("{\"env\": {\"allow\": [\"NPM_TOKEN\", \"CLOUD_*\", \"CORP_OPEN\"],"
                 "\"deny\": [\"CORP_*\"]}}");
    for (size_t i = 0; i < ARRAY_LENGTH(kept); i++)
        cr_expect(keeps(kept[i]), "%s", kept[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(removed); i++)
        cr_expect_not(keeps(removed[i]), "%s", removed[i]);
}
