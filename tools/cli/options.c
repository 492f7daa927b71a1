#include <stddef.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/text.h"
#include "policy/match/glob.h"
#include "tools/cli/cli.h"
#include "tools/record/message.h"

enum option_kind {
    SWITCH,
    VALUE,
    OPTIONAL_VALUE, /* only as --name=value */
    LIST,
    ALLOW_RULE,
    DENY_RULE,
};

struct option {
    const char *name;
    const char *short_name;
    unsigned groups;
    enum option_kind kind;
    size_t target; /* an offset into struct options, or for a rule its enum policy_op */
};

#define FIELD(name) offsetof(struct options, name)

static const struct option known[] = {
    {"--policy", "-p", OPTIONS_POLICY, LIST, FIELD(policy.policy_files)},
    {"--preset", "-t", OPTIONS_POLICY, VALUE, FIELD(policy.preset)},
    {"--allow-read", "", OPTIONS_POLICY, ALLOW_RULE, POLICY_READ},
    {"--deny-read", "", OPTIONS_POLICY, DENY_RULE, POLICY_READ},
    {"--allow-write", "", OPTIONS_POLICY, ALLOW_RULE, POLICY_WRITE},
    {"--deny-write", "", OPTIONS_POLICY, DENY_RULE, POLICY_WRITE},
    {"--allow-net", "", OPTIONS_POLICY, ALLOW_RULE, POLICY_NET},
    {"--deny-net", "", OPTIONS_POLICY, DENY_RULE, POLICY_NET},
    {"--allow-listen", "", OPTIONS_POLICY, ALLOW_RULE, POLICY_LISTEN},
    {"--allow-run", "", OPTIONS_POLICY, ALLOW_RULE, POLICY_RUN},
    {"--deny-run", "", OPTIONS_POLICY, DENY_RULE, POLICY_RUN},
    {"--allow-env", "", OPTIONS_POLICY, ALLOW_RULE, POLICY_ENV},
    {"--deny-env", "", OPTIONS_POLICY, DENY_RULE, POLICY_ENV},
    {"--log", "", OPTIONS_RUN | OPTIONS_OUTPUT, VALUE, FIELD(log)},
    {"--quiet", "-q", OPTIONS_RUN | OPTIONS_OUTPUT, SWITCH, FIELD(quiet)},
    {"--argv0", "", OPTIONS_RUN | OPTIONS_OUTPUT, VALUE, FIELD(argv0)},
    {"--worktree", "", OPTIONS_WORKTREE, OPTIONAL_VALUE, FIELD(worktree)},
    {"--best-effort", "", OPTIONS_RUN, SWITCH, FIELD(best_effort)},
    {"--output", "-o", OPTIONS_OUTPUT, VALUE, FIELD(output)},
    {"--from", "", OPTIONS_FROM, LIST, FIELD(from)},
    {"--json", "", OPTIONS_JSON, SWITCH, FIELD(json)},
    {"--html", "", OPTIONS_HTML, SWITCH, FIELD(html)},
    {"--seatbelt", "", OPTIONS_SEATBELT, SWITCH, FIELD(seatbelt)},
};

static const struct option *find_option(struct span name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(known); i++) {
        if (span_equals(name, known[i].name) || span_equals(name, known[i].short_name))
            return &known[i];
    }
    return NULL;
}

static void store(struct options *options, const struct option *option, const char *value)
{
    void *field = (char *)options + option->target;
    struct policy_request *policy = &options->policy;
    if (option->kind == SWITCH) {
        *(bool *)field = true;
    } else if (option->kind == LIST) {
        strings_add(field, value);
    } else if (option->kind == VALUE || option->kind == OPTIONAL_VALUE) {
        *(const char **)field = value ? value : "";
    } else {
        policy->flag_rules = must_resize(policy->flag_rules, policy->flag_rule_count + 1,
                                         sizeof(*policy->flag_rules));
        policy->flag_rules[policy->flag_rule_count++] =
            (struct flag_rule){(enum policy_op)option->target, option->kind == DENY_RULE, value};
    }
}

/* Returns how many words the option at argv[0] takes up, or a negative errno. */
static int parse_option(const char *command, char **argv, unsigned groups, struct options *options)
{
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0) {
        print_usage(stdout);
        exit(0);
    }
    const struct span name = {argv[0], strcspn(argv[0], "=")};
    const struct option *option = find_option(name);
    if (!option || !(option->groups & groups)) {
        say("%s has no option %.*s; see agentguard --help", command, (int)name.length, name.start);
        return -EINVAL;
    }
    const char *attached = argv[0][name.length] ? argv[0] + name.length + 1 : NULL;
    const bool needs_value = option->kind != SWITCH && option->kind != OPTIONAL_VALUE;
    const char *value = attached || !needs_value ? attached : argv[1];
    if (option->kind == SWITCH ? value != NULL
                               : needs_value && (!value || (!attached && !strcmp(value, "--")))) {
        say("%s %s", option->name, needs_value ? "needs a value" : "takes no value");
        return -EINVAL;
    }
    store(options, option, value);
    return needs_value && !attached ? 2 : 1;
}

int options_parse(int argc, char **argv, unsigned groups, struct options *options)
{
    options->operands = must_allocate((size_t)argc * sizeof(char *));
    size_t count = 0;
    bool in_options = true;
    for (int i = 1, used = 1; i < argc; i += used) {
        used = 1;
        if (in_options && strcmp(argv[i], "--") == 0) {
            in_options = false;
        } else if (in_options && argv[i][0] == '-' && argv[i][1]) {
            if ((used = parse_option(argv[0], argv + i, groups, options)) < 0)
                return used;
        } else {
            options->operands[count++] = argv[i];
            in_options &= (groups & OPTIONS_ANYWHERE) != 0;
        }
    }
    return 0;
}

void options_done(struct options *options)
{
    strings_done(&options->policy.policy_files);
    strings_done(&options->from);
    free(options->policy.flag_rules);
    free(options->operands);
    *options = (struct options){0};
}
