#include <errno.h>
#include <getopt.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/text.h"
#include "tools/cli/cli.h"

enum option_kind {
    SWITCH,
    VALUE,
    OPTIONAL_VALUE, /* only as --name=value */
    LIST,
    ALLOW_RULE,
    DENY_RULE,
};

struct known_option {
    const char *name;
    char letter;
    unsigned groups;
    enum option_kind kind;
    size_t target; /* an offset into struct options, or for a rule its enum policy_op */
};

#define FIELD(name) offsetof(struct options, name)

static const struct known_option known[] = {
    {"policy", 'p', OPTIONS_POLICY, LIST, FIELD(policy.policy_files)},
    {"preset", 't', OPTIONS_POLICY, VALUE, FIELD(policy.preset)},
    {"allow-read", 0, OPTIONS_POLICY, ALLOW_RULE, POLICY_READ},
    {"deny-read", 0, OPTIONS_POLICY, DENY_RULE, POLICY_READ},
    {"allow-write", 0, OPTIONS_POLICY, ALLOW_RULE, POLICY_WRITE},
    {"deny-write", 0, OPTIONS_POLICY, DENY_RULE, POLICY_WRITE},
    {"allow-net", 0, OPTIONS_POLICY, ALLOW_RULE, POLICY_NET},
    {"deny-net", 0, OPTIONS_POLICY, DENY_RULE, POLICY_NET},
    {"allow-listen", 0, OPTIONS_POLICY, ALLOW_RULE, POLICY_LISTEN},
    {"allow-run", 0, OPTIONS_POLICY, ALLOW_RULE, POLICY_RUN},
    {"deny-run", 0, OPTIONS_POLICY, DENY_RULE, POLICY_RUN},
    {"allow-env", 0, OPTIONS_POLICY, ALLOW_RULE, POLICY_ENV},
    {"deny-env", 0, OPTIONS_POLICY, DENY_RULE, POLICY_ENV},
    {"log", 0, OPTIONS_RUN | OPTIONS_OUTPUT, VALUE, FIELD(log)},
    {"quiet", 'q', OPTIONS_RUN | OPTIONS_OUTPUT, SWITCH, FIELD(quiet)},
    {"argv0", 0, OPTIONS_RUN | OPTIONS_OUTPUT, VALUE, FIELD(argv0)},
    {"worktree", 0, OPTIONS_WORKTREE, OPTIONAL_VALUE, FIELD(worktree)},
    {"best-effort", 0, OPTIONS_RUN, SWITCH, FIELD(best_effort)},
    {"output", 'o', OPTIONS_OUTPUT, VALUE, FIELD(output)},
    {"from", 0, OPTIONS_FROM, LIST, FIELD(from)},
    {"json", 0, OPTIONS_JSON, SWITCH, FIELD(json)},
    {"html", 0, OPTIONS_HTML, SWITCH, FIELD(html)},
    {"seatbelt", 0, OPTIONS_SEATBELT, SWITCH, FIELD(seatbelt)},
};

static void store(struct options *options, const struct known_option *option, const char *value)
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

/* `code` is what getopt_long() made of `word`. It takes abbreviations and clusters, which a later
 * option would make ambiguous, so the word must spell the option out. */
static int take_option(const char *command, const char *word, int code, unsigned groups,
                       struct options *options)
{
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
        print_usage(stdout);
        exit(0);
    }
    const size_t length = strcspn(word, "=");
    const struct known_option *option = known;
    while (option < known + ARRAY_LENGTH(known) &&
           !(word[1] == '-' ? span_equals((struct span){word + 2, length - 2}, option->name)
                            : length == 2 && word[1] == option->letter))
        option++;
    if (option == known + ARRAY_LENGTH(known) || !(option->groups & groups))
        return COMPLAIN(-EINVAL, "%s has no option %.*s; see agentguard --help", command,
                        (int)length, word);
    const char *value = word[length] ? word + length + 1 : optarg;
    if (option->kind == SWITCH ? word[length]
                               : code == '?' || (!word[length] && value && !strcmp(value, "--")))
        return COMPLAIN(-EINVAL, "--%s %s", option->name,
                        option->kind == SWITCH ? "takes no value" : "needs a value");
    store(options, option, value);
    return 0;
}

int options_parse(int argc, char **argv, unsigned groups, struct options *options)
{
    struct option table[ARRAY_LENGTH(known) + 1] = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
        table[i] = (struct option){known[i].name, .has_arg = known[i].kind == SWITCH ? no_argument
                                                             : known[i].kind == OPTIONAL_VALUE
                                                                 ? optional_argument
                                                                 : required_argument};
    char **operand = options->operands = must_allocate((size_t)argc * sizeof(char *));
    opterr = 0;
    for (optind = 1; optind < argc;) {
        const char *word = argv[optind];
        optarg = NULL;
        const int code = getopt_long(argc, argv, "+p:t:o:q", table, NULL);
        if (code != -1 && take_option(argv[0], word, code, groups, options) < 0)
            return -EINVAL;
        if (code == -1 && (!(groups & OPTIONS_ANYWHERE) || strcmp(word, "--") == 0))
            break;
        if (code == -1)
            *operand++ = argv[optind++];
    }
    memcpy(operand, argv + optind, (size_t)(argc - optind) * sizeof(char *));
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
