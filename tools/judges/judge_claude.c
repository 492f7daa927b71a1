/* Claude Code hangs unless it can rewrite ~/.claude.json, which also lists the servers that it
 * starts. The rest of that file is state whose keys change with every release, so this names what
 * must stay rather than what may change. */
#include "policy/base/cleanup.h"
#include "tools/judges/strict_json.h"
#include "tools/monitor/files/content.h"

/* At the top of the file, and for each project. */
static const char *const fixed_keys[] = {
    "mcpServers",   "enabledMcpjsonServers", "enableAllProjectMcpServers",
    "allowedTools", "apiKeyHelper",          "env",
    "hooks",
};

/* A new project's entry is written with each of these keys empty. */
static bool is_blank(const cJSON *value)
{
    return !value || cJSON_IsFalse(value) ||
           ((cJSON_IsObject(value) || cJSON_IsArray(value)) && !value->child);
}

static bool judge_scope(const cJSON *before, const cJSON *after, struct text *reason)
{
    for (size_t i = 0; i < ARRAY_LENGTH(fixed_keys); i++) {
        const cJSON *value = json_member(after, fixed_keys[i]);
        if (!is_blank(value) && !json_same(json_member(before, fixed_keys[i]), value)) {
            text_add(reason, fixed_keys[i]);
            text_add(reason, " can be changed only outside the sandbox");
            return false;
        }
    }
    return true;
}

bool judge_claude_state(const struct content_change *change, struct text *reason)
{
    CLEANUP(json_done) cJSON *before = json_parse_strictly(change->current);
    CLEANUP(json_done) cJSON *after = json_parse_strictly(change->proposed);
    const cJSON *projects = json_member(after, "projects");
    if (!cJSON_IsObject(after) || (projects && !cJSON_IsObject(projects))) {
        text_add(reason, "the file would not be a plain JSON object with each key given once");
        return false;
    }
    const cJSON *known = json_member(before, "projects");
    for (const cJSON *project = projects ? projects->child : NULL; project;
         project = project->next) {
        if (!judge_scope(json_member(known, project->string), project, reason))
            return false;
    }
    return judge_scope(before, after, reason);
}
