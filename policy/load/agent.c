/* Recognises the agent that a command starts, and adds its preset. */
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/load/apart.h"
#include "policy/load/builtin.h"
#include "policy/load/document.h"
#include "policy/load/endpoint.h"
#include "policy/load/presets.h"

/* Also with a version, as in python3.12. */
static bool is_interpreter(const char *path)
{
    static const char *const names[] = {"node", "nodejs", "bun", "python", "sh", "bash"};
    const char *name = path_name(path);
    return ANY_OF(known, names,
                  strncmp(name, known, strlen(known)) == 0 &&
                      !name[strlen(known) + strspn(name + strlen(known), "0123456789.")]);
}

/* Under the preload, a launcher's `#!` line has been applied already, so the command reads
 * `env node SCRIPT` or `env "-S node --flag" SCRIPT`. Returns SCRIPT, or NULL. */
static const char *find_script(const char *const *command)
{
    const char *const *word = command + 1;
    if (strcmp(path_name(*command), "env") == 0) {
        if (!*word || !(is_interpreter(*word) || strncmp(*word, "-S ", 3) == 0))
            return NULL;
        word++;
    } else if (!is_interpreter(*command)) {
        return NULL;
    }
    for (; *word && **word == '-'; word++) {
        /* What follows -c may come from a model, which must not choose its own preset. */
        if ((*word)[1] != '-' && strchr(*word, 'c'))
            return NULL;
    }
    struct stat status;
    return *word && stat(*word, &status) == 0 && S_ISREG(status.st_mode) ? *word : NULL;
}

/* An agent that keeps its sessions in the nearest such directory cannot start without them. */
static int allow_state_above(struct loader *loader, const cJSON *about)
{
    const struct places *places = loader->places;
    AUTO_FREE char *directory = must_copy(places->cwd);
    for (; !path_is_within(places->home, directory); path_to_parent(directory)) {
        AUTO_FREE char *state = must_format("%s/%s", directory, json_string(about, "directory"));
        AUTO_FREE char *resolved = realpath(state, NULL);
        if (!resolved)
            continue;
        if (path_is_within(directory, places->project) || strcmp(resolved, state) != 0)
            return 0;
        AUTO_FREE char *settings = must_format("%s/%s", state, json_string(about, "deny"));
        const int result = loader_add_path(loader, POLICY_WRITE, 0, JUDGE_NONE, state);
        return result < 0 ? result
                          : loader_add_path(loader, POLICY_WRITE, RULE_DENY, JUDGE_NONE, settings);
    }
    return 0;
}

static int add_agent(struct loader *loader, const char *name)
{
    loader_begin_layer(loader, LAYER_PRESET, name);
    int result = loader_add_preset(loader, name);
    CLEANUP(json_done) cJSON *agent = preset_parse(name);
    const cJSON *variable = NULL;
    cJSON_ArrayForEach(variable, json_member(agent, "url_variables")) {
        const char *url = getenv(variable->valuestring);
        if (url && *url && result == 0)
            result = loader_add_endpoint(loader, url, variable->valuestring);
    }
    loader->logins = json_strings(json_member(agent, "logins"));
    loader->policy->watch_reads = cJSON_IsTrue(json_member(agent, "watch_reads"));
    const cJSON *state = json_member(agent, "state_above");
    if (result == 0 && state && loader->places->project)
        result = allow_state_above(loader, state);
    result = result ?: loader_keep_apart(loader, agent, name);
    return result ?: loader_add_servers(loader, json_member(agent, "servers"));
}

int add_agent_layer(struct loader *loader)
{
    const char *const *command = loader->request->command;
    const char *script = command && *command ? find_script(command) : NULL;
    const char *program = script ?: command && *command ? *command : "";
    const bool has_base = !preset_is_bare(loader->base);
    const char *named = NULL;
    int result = 0;
    /* What is added here still belongs to the base layer. */
    for (const struct preset *preset = embedded_presets; preset->name && result == 0; preset++) {
        if (!preset_is_agent(preset->name))
            continue;
        if (!named && (strcmp(path_name(program), preset->name) == 0 ||
                       (preset->package && strstr(program, preset->package))))
            named = preset->name;
        if (!has_base || !preset->in_every_sandbox)
            continue;
        CLEANUP(json_done) cJSON *rules = cJSON_Parse(preset->in_every_sandbox);
        result = rules ? loader_add_document(loader, rules, ALL_RULES) : -ENOMEM;
    }
    CLEANUP(json_done) cJSON *others = has_base ? preset_parse("parts/others") : NULL;
    if (result == 0 && others)
        result = loader_add_document(loader, others, ALL_RULES)
                     ?: loader_keep_apart(loader, others, NULL);
    if (result == 0 && has_base && script && named)
        result = loader_add_installation(loader, script);
    return result == 0 && (loader->agent || named) ? add_agent(loader, loader->agent ?: named)
                                                   : result;
}
