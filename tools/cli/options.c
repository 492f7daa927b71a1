#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "tools/cli/commands.h"

static bool is_switch(const struct known_option *option)
{
    return option->kind == SWITCH || (option->kind == ALLOW_RULE && !option->value);
}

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
        APPEND(policy->flag_rules, policy->flag_rule_count,
               (struct flag_rule){(enum policy_op)option->target, option->kind == DENY_RULE,
                                  value ?: "true"});
    }
}

/* `code` is what getopt_long() made of `word`. It takes abbreviations and clusters, which a later
 * option would make ambiguous, so the word must spell the option out. */
static int take_option(const struct command *command, const char *word, int code,
                       struct options *options)
{
    const size_t length = strcspn(word, "=");
    const struct known_option *option = option_find(word);
    if (!option || !takes_option(command, option))
        return COMPLAIN(-EINVAL, "%s has no option %.*s; see agentguard --help", command->name,
                        (int)length, word);
    const char *value = word[length] ? word + length + 1 : optarg;
    if (is_switch(option) ? word[length]
                          : code == '?' || (!word[length] && value && !strcmp(value, "--")))
        return COMPLAIN(-EINVAL, "--%s %s", option->name,
                        is_switch(option) ? "takes no value" : "needs a value");
    store(options, option, value);
    return 0;
}

int options_parse(int argc, char **argv, const struct command *command, struct options *options)
{
    AUTO_FREE struct option *table = NULL;
    for (size_t i = 0; i == 0 || table[i - 1].name; i++) {
        const enum option_kind kind = known_options[i].kind;
        table = must_resize(table, i + 1, sizeof(*table));
        table[i] = (struct option){known_options[i].name,
                                   .has_arg = is_switch(&known_options[i]) ? no_argument
                                              : kind == OPTIONAL_VALUE     ? optional_argument
                                                                           : required_argument};
    }
    char **operand = options->operands = must_allocate((size_t)argc * sizeof(char *));
    opterr = 0;
    for (optind = 1; optind < argc && !options->help;) {
        const char *word = argv[optind];
        optarg = NULL;
        const int code = getopt_long(argc, argv, "+p:t:o:qh", table, NULL);
        if (code != -1 && take_option(command, word, code, options) < 0)
            return -EINVAL;
        if (code == -1 && (!(command->groups & OPTIONS_ANYWHERE) || strcmp(word, "--") == 0))
            break;
        if (code == -1)
            *operand++ = argv[optind++];
    }
    options->leading_operands = (size_t)(operand - options->operands);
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
