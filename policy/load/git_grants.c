#include "policy/load/git_grants.h"

#include <inttypes.h>
#include <sys/random.h>

#include "policy/base/cleanup.h"
#include "policy/base/text.h"
#include "policy/git/provenance.h"
#include "policy/load/suggest.h"
#include "policy/protocol/git.h"

static int check_push(struct loader *loader, const cJSON *list)
{
    bool is_good = cJSON_IsArray(list);
    for (const cJSON *item = list->child; item && is_good; item = item->next)
        is_good = cJSON_IsString(item);
    return is_good
               ? 0
               : loader_fail(loader,
                             "\"push\" must be a list of strings, such as [\"origin:agent/*\"]");
}

int git_section_check(struct loader *loader, const cJSON *section)
{
    if (!cJSON_IsObject(section))
        return loader_fail(loader, "\"git\" must be an object, such as {\"push\": [\"origin\"]}");
    int result = 0;
    for (const cJSON *item = section->child; item && result == 0; item = item->next) {
        loader->line = json_line(item);
        if (strcmp(item->string, "push") == 0) {
            result = check_push(loader, item);
        } else if (strcmp(item->string, "sign") == 0) {
            result = cJSON_IsBool(item) ? 0 : loader_fail(loader, "\"sign\" must be true or false");
        } else {
            AUTO_FREE char *advice =
                suggest_word(item->string, (const char *[]){"push", "sign", NULL});
            result = loader_fail(loader, "unknown key \"%.100s\"; %s", item->string, advice);
        }
    }
    return result;
}

int git_section_add(struct loader *loader, const cJSON *section, enum rule_choice choice)
{
    const cJSON *sign = json_member(section, "sign");
    const cJSON *push = choice == ALL_RULES ? json_member(section, "push") : NULL;
    int result = 0;
    if (cJSON_IsFalse(sign))
        result = loader_add_rule(loader, POLICY_SIGN, RULE_DENY, JUDGE_NONE, "false");
    else if (sign && choice == ALL_RULES)
        result = loader_add_rule(loader, POLICY_SIGN, 0, JUDGE_NONE, "true");
    for (const cJSON *item = push ? push->child : NULL; item && result == 0; item = item->next) {
        loader->line = json_line(item);
        result = loader_add_rule(loader, POLICY_PUSH, 0, JUDGE_NONE, item->valuestring);
    }
    return result;
}

void git_section_list_grants(const cJSON *section, struct strings *grants)
{
    const cJSON *push = json_member(section, "push");
    for (const cJSON *item = push ? push->child : NULL; item; item = item->next) {
        AUTO_FREE char *line = must_format("git.push %s", item->valuestring);
        strings_add(grants, line);
    }
    if (cJSON_IsTrue(json_member(section, "sign")))
        strings_add(grants, "git.sign true");
}

static bool needs_broker(const struct rule_list *rules)
{
    bool signs = false;
    for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
        if (rule->op == POLICY_PUSH)
            return true;
        signs = rule->op == POLICY_SIGN ? !(rule->flags & RULE_DENY) : signs;
    }
    return signs;
}

static int open_way_to_broker(struct loader *loader, const char *store)
{
    uint64_t name = 0;
    if (getentropy(&name, sizeof(name)) < 0)
        return loader_fail(loader, "cannot get random bytes: %s", strerror(errno));
    char *directory = loader->policy->git_directory =
        must_format("%s/runs/%016" PRIx64, store, name);
    AUTO_FREE char *inside = must_format("%s/" GIT_INSIDE, directory);
    AUTO_FREE char *client = must_format("%s/" GIT_BROKER_PROGRAM, loader->policy->services);
    AUTO_FREE char *socket = must_format("unix:@" GIT_SOCKET_PREFIX "%016" PRIx64, name);
    return loader_add_path(loader, POLICY_READ, 0, JUDGE_NONE, inside)
               ?: loader_add_path(loader, POLICY_READ, 0, JUDGE_NONE, client)
               ?: loader_add_rule(loader, POLICY_NET, 0, JUDGE_NONE, socket);
}

int add_git_broker_rules(struct loader *loader)
{
    AUTO_FREE char *store = must_format("%s/" GIT_STORE, loader->places->state);
    /* The usual place has its rule already. */
    const int result = getenv("XDG_STATE_HOME")
                           ? loader_add_path(loader, POLICY_WRITE, RULE_DENY, JUDGE_NONE, store)
                           : 0;
    if (result < 0 || !loader->request->will_run || !needs_broker(&loader->policy->rules))
        return result;
#ifdef __linux__
    return open_way_to_broker(loader, store);
#else
    (void)open_way_to_broker;
    loader_notice(loader, "git.push and git.sign need Linux; this run can neither push nor sign");
    return 0;
#endif
}
