/* agentguard allow: adds a rule to the user's own settings for this project. */
#include <limits.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/path.h"
#include "policy/git/provenance.h"
#include "policy/git/repository.h"
#include "policy/load/allowances.h"
#include "policy/load/expand.h"
#include "policy/match/command.h"
#include "policy/match/explain.h"
#include "policy/match/push.h"
#include "tools/cli/cli.h"
#include "tools/cli/question.h"
#include "tools/record/event.h"

#define ON_RESTART "restart running sandboxes for it to take effect"
#ifdef __linux__
#define AT_ONCE "running sandboxes have it now, unless their flags or --policy deny it"
#define READS_AT_ONCE                                                                          \
    AT_ONCE "; they need a restart to run programs from there, or for static and Go programs " \
            "(such as Crush) to read there"
#else
#define AT_ONCE ON_RESTART
#define READS_AT_ONCE AT_ONCE
#endif

static const char *const effects[POLICY_OP_COUNT] = {
    [POLICY_READ] = READS_AT_ONCE, [POLICY_WRITE] = READS_AT_ONCE, [POLICY_NET] = AT_ONCE,
    [POLICY_LISTEN] = AT_ONCE,     [POLICY_RUN] = AT_ONCE,         [POLICY_ENV] = ON_RESTART,
    [POLICY_PUSH] = ON_RESTART,    [POLICY_SIGN] = ON_RESTART,
};

/* The shell has expanded what was meant to expand, so the path is literal, unless it has a * or ?
 * and names no file. */
static char *path_rule(const struct places *places, const char *prefix, const char *target)
{
    AUTO_FREE char *absolute = strncmp(target, "**/", 3) == 0
                                   ? must_format("%s/%s", places->project, target)
                                   : absolute_target(places, target);
    const bool is_glob = strpbrk(target, "*?") && access(absolute, F_OK) < 0;
    const char *glob = "";
    if (is_glob) {
        char *cut = absolute + strlen(absolute) - strlen(strpbrk(target, "*?"));
        while (*cut != '/')
            cut--;
        *cut = '\0';
        glob = cut + 1;
    }
    char normal[PATH_MAX];
    const char *literal = path_join(normal, sizeof(normal), "/", absolute) < 0 ? absolute : normal;
    const bool in_home = places->home[1] && path_is_within(literal, places->home);
    struct text rule = TEXT_OF(3 * PATH_MAX);
    add_rule_literal(&rule, in_home ? literal + strlen(places->home) : literal);
    return must_format("%s%s%s%s%s", prefix, in_home ? "~" : "", rule.data, is_glob ? "/" : "",
                       glob);
}

static char *rule_for(const struct places *places, const struct question *question)
{
    if (question->op <= POLICY_WRITE)
        return path_rule(places, "", question->target);
    if (question->op == POLICY_NET && names_socket_file(question->target))
        return path_rule(places, "unix:", question->target + strlen("unix:"));
    return must_copy(question->target);
}

static bool has_flag_rule(const struct policy *policy)
{
    return ANY(INDEX_BELOW(i, policy->rules.count),
               strcmp(policy->rules.items[i].origin, "flags") == 0);
}

/* Says `what`, followed by the rule that denies the question, if one does. */
static bool say_denying_rule(const struct policy *policy, const struct question *question,
                             const char *what)
{
    AUTO_FREE char *subject = NULL;
    const struct verdict verdict = question_decide(question, policy, &subject);
    if (verdict.allowed || !verdict.rule)
        return false;
    AUTO_FREE char *rule = DESCRIBED(describe_rule, policy->image, verdict.rule);
    return COMPLAIN(true, "%s %s", what, rule);
}

/* Tries the rule as a flag first, so that one which is wrong or useless is never saved. */
static bool would_work(struct options options, const struct question *question, const char *rule)
{
    const char *obstacle =
        question->op == POLICY_RUN ? command_obstacle(question->words.items[0]) : NULL;
    if (obstacle)
        return COMPLAIN(false, "no rule would help: %s", obstacle);
    options.policy.flag_rules = &(struct flag_rule){.op = question->op, .text = rule};
    options.policy.flag_rule_count = 1;
    CLEANUP(policy_done) struct policy trial = {0};
    return options_load_policy(&options, NULL, false, &trial) == 0 && has_flag_rule(&trial) &&
           !say_denying_rule(&trial, question, "that rule would not lift");
}

/* The broker looks again at each start. */
static bool names_sandboxes_remote(const struct places *places, const char *rule)
{
    CLEANUP(git_repository_done) struct git_repository repository = {0};
    CLEANUP(git_config_done) struct git_config config = {0};
    if (!git_repository_find(places->project, &repository))
        return false;
    AUTO_FREE char *file = must_format("%s/config", repository.common);
    (void)git_config_read(file, &config);
    for (size_t i = 0; i < config.count; i++) {
        const struct git_entry *entry = &config.entries[i];
        if (git_entry_is_destination(entry) &&
            span_equals(push_rule_split(rule).remote, entry->subsection) &&
            remote_is_marked(places->state, places->home, repository.common, entry)) {
            say(MARKED_REMOTE_FORMAT, entry->subsection, entry->value);
            return true;
        }
    }
    return false;
}

static int save(const struct policy *policy, const struct question *question, const char *rule)
{
    AUTO_FREE char *backup = NULL;
    const int result = allowances_add(&policy->places, question->op, rule, &backup);
    if (result < 0)
        return GIVE_UP("cannot update %s: %s", policy->places.allowances, strerror(-result));
    say("allowed %s %s for %s, in %s", policy_op_name(question->op),
        question->op == POLICY_SIGN ? SIGNING_TARGET : rule, policy->places.project,
        policy->places.allowances);
    (void)say_denying_rule(policy, question, "this makes an exception to");
    if (backup)
        say("that file was rewritten without its comments; the old one is %s", backup);
    say("%s", effects[question->op]);
    return 0;
}

int command_allow(struct options *options)
{
    CLEANUP(question_done) struct question question = {0};
    if (question_parse("allow", options->operands, &question) < 0)
        return EXIT_GUARD_FAILED;
    if (inside_sandbox())
        return GIVE_UP(
            "allow does nothing from inside a sandbox; the user can run it in another terminal");
    CLEANUP(policy_done) struct policy policy = {0};
    if (policy_load(&options->policy, &policy) < 0)
        return GIVE_UP("%s", policy.error);
    if (!policy.places.project)
        return GIVE_UP(
            "allow adds a rule for one project, so run it in that project's directory; rules for "
            "all projects go in %s",
            policy.places.user_policy);
    AUTO_FREE char *rule = rule_for(&policy.places, &question);
    if (question.op == POLICY_PUSH && names_sandboxes_remote(&policy.places, rule))
        return EXIT_GUARD_FAILED;
    return would_work(*options, &question, rule) ? save(&policy, &question, rule)
                                                 : EXIT_GUARD_FAILED;
}
