/* Recognises the agent that a command starts, and adds its preset. */
#include <string.h>
#include <sys/stat.h>

#include "policy/base/cleanup.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/load/builtin.h"
#include "policy/load/crush.h"
#include "policy/load/endpoint.h"

static const struct agent {
    const char *name;
    const char *package;          /* part of the path of anything in its installation */
    const char *url_variables[6]; /* which point it at another server, such as a local model */
    int (*add_more)(struct loader *loader);
} agents[] = {
    {"aider",
     "/site-packages/aider/",
     {"OPENAI_API_BASE", "AIDER_OPENAI_API_BASE", "OLLAMA_API_BASE", "LM_STUDIO_API_BASE",
      "AZURE_API_BASE"},
     NULL},
    {"claude", "/node_modules/@anthropic-ai/claude-code/", {"ANTHROPIC_BASE_URL"}, NULL},
    {"codex", "/node_modules/@openai/codex/", {"OPENAI_BASE_URL", "CODEX_OSS_BASE_URL"}, NULL},
    {"crush",
     "/node_modules/@charmland/crush/",
     {"ANTHROPIC_API_ENDPOINT", "OPENAI_API_ENDPOINT", "GEMINI_API_ENDPOINT",
      "AZURE_OPENAI_API_ENDPOINT", "CATWALK_URL"},
     crush_add_configured},
    {"gemini",
     "/node_modules/@google/gemini-cli/",
     {"GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"},
     NULL},
    {"opencode", "/node_modules/opencode-ai/", {"ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"}, NULL},
};

static const struct agent *find_agent(const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(agents); i++) {
        if (strcmp(path_name(path), agents[i].name) == 0 || strstr(path, agents[i].package))
            return &agents[i];
    }
    return NULL;
}

/* Also with a version, as in python3.12. */
static bool is_interpreter(const char *path)
{
    static const char *const names[] = {"node", "nodejs", "bun", "python", "sh", "bash"};
    const char *name = path_name(path);
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        const size_t length = strlen(names[i]);
        if (strncmp(name, names[i], length) == 0 &&
            name[length + strspn(name + length, "0123456789.")] == '\0')
            return true;
    }
    return false;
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

static int add_launcher(struct loader *loader, const char *script)
{
    AUTO_FREE char *path = must_format("%s/%s", *script == '/' ? "" : loader->places->cwd, script);
    return loader_add_installation(loader, path);
}

static int add_agent(struct loader *loader, const struct agent *agent)
{
    loader_begin_layer(loader, LAYER_PRESET, agent->name);
    int result = loader_add_preset(loader, agent->name);
    for (const char *const *name = agent->url_variables; *name && result == 0; name++) {
        const char *url = getenv(*name);
        if (url && *url)
            result = loader_add_endpoint(loader, url, *name);
    }
    return result == 0 && agent->add_more ? agent->add_more(loader) : result;
}

int add_agent_layer(struct loader *loader)
{
    const char *const *command = loader->request->command;
    const char *script = command && *command ? find_script(command) : NULL;
    const struct agent *named = command && *command ? find_agent(script ? script : *command) : NULL;
    const struct agent *agent = loader->agent ? find_agent(loader->agent) : named;

    /* These still belong to the base layer. */
    int result = 0;
    if (strcmp(loader->base, "none") != 0) {
        result = crush_protect_parents(loader);
        if (result == 0 && script && named)
            result = add_launcher(loader, script);
    }
    return result == 0 && agent ? add_agent(loader, agent) : result;
}
