#include "tools/monitor/files/permit.h"

#include <string.h>

#include "policy/base/path.h"
#include "tools/monitor/files/content.h"
#include "tools/monitor/files/repositories.h"
#include "tools/monitor/files/terminals.h"
#include "tools/monitor/proc.h"

static bool is_sample_hook(const char *beneath_hooks)
{
    const char *extension = strrchr(beneath_hooks, '.');
    return extension && strcmp(extension, ".sample") == 0 && !strchr(beneath_hooks + 1, '/');
}

bool judge_allows(const char *path, mode_t type, struct verdict verdict, enum action action)
{
    const char *beneath = path + verdict.matched_length;
    const bool directory = S_ISDIR(type) || action == ACT_MAKE_DIRECTORY;
    const bool removes = action == ACT_REMOVE;
    const bool tidies = removes || action == ACT_SET_ATTRIBUTES;
    switch (verdict.judge) {
    case JUDGE_GIT_HOOKS:
        if (*beneath)
            return is_sample_hook(beneath);
        /* Only an empty directory can be removed, but chmod could switch its hooks off. */
        return directory && (action != ACT_SET_ATTRIBUTES || repository_is_new(path));
    case JUDGE_GIT_CONFIG:
        /* A directory of that name is a submodule or a branch, not configuration. */
        return *beneath || directory || action == ACT_SET_ATTRIBUTES ||
               (removes && (strcmp(path_name(path), "config") != 0 || repository_is_ours(path)));
    case JUDGE_GIT_POINTER:
        return directory || tidies;
    case JUDGE_GIT_COMMONDIR:
        return tidies;
    case JUDGE_CRUSH_SETTINGS:
    case JUDGE_CLAUDE_STATE:
        return action == ACT_SET_ATTRIBUTES;
    case JUDGE_TERMINAL:
        return *beneath ? terminal_is_ours(path) : action == ACT_READ;
    default:
        return false;
    }
}

/* Debuggers write to a process's memory through /proc, and libc names threads there. */
static bool is_own_process_setting(const char *path)
{
    static const char *const names[] = {"mem", "comm", "oom_score_adj", "coredump_filter"};
    if (!path_is_within(path, "/proc") || !path[strlen("/proc")])
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (strcmp(path_name(path), names[i]) == 0)
            return task_is_inside((pid_t)strtol(path + strlen("/proc/"), NULL, 10));
    }
    return false;
}

/* A granted directory that is missing may be missing its parents too. */
static const struct policy_rule *find_grant_beneath(const struct policy_image *image,
                                                    const char *path)
{
    FOR_EACH_RULE(rule, image, POLICY_WRITE, POLICY_WRITE) {
        const char *base = image_string(image, rule->base);
        if (!(rule->flags & (RULE_DENY | RULE_EXCEPT)) && path_is_within(base, path) &&
            decide_path(image, POLICY_WRITE, base).allowed)
            return rule;
    }
    return NULL;
}

struct verdict decide_symlink(const struct policy_image *image, const char *path)
{
    const struct policy_rule *rule = find_rule_through(image, path);
    return (struct verdict){.allowed = !rule && !git_pointer_passes_through(path), .rule = rule};
}

static struct verdict decide_by(const struct policy_image *image, const struct place *place,
                                enum action action)
{
    const enum policy_op op = action == ACT_READ ? POLICY_READ : POLICY_WRITE;
    /* What has no name cannot be anybody's protected file. */
    if (place->path[0] != '/' || (action == ACT_SET_ATTRIBUTES && place->status.st_nlink == 0))
        return (struct verdict){.allowed = true};
    struct verdict verdict = decide_path(image, op, place->path);
    if (verdict.judge &&
        judge_allows(place->path, place->exists ? place->status.st_mode : 0, verdict, action))
        verdict = (struct verdict){.allowed = true, .rule = verdict.rule};
    if (!verdict.allowed && !verdict.rule) {
        if (action == ACT_MAKE_DIRECTORY)
            verdict.rule = find_grant_beneath(image, place->path);
        verdict.allowed =
            verdict.rule || (action == ACT_WRITE && is_own_process_setting(place->path));
    }
    if ((verdict.allowed || verdict.judge) && place->link_rules[op])
        return (struct verdict){.rule = place->link_rules[op]};
    return verdict;
}

struct verdict decide_action(struct call *call, const struct place *place, enum action action)
{
    const struct verdict verdict = decide_by(call->session->image, place, action);
    if (verdict.allowed || !session_refresh(call->session))
        return verdict;
    return decide_by(call->session->image, place, action);
}

static enum effect effect_of(const struct place *place, enum action action)
{
    if (action == ACT_READ)
        return EFFECT_NONE;
    if (action == ACT_REMOVE)
        return EFFECT_DELETE;
    return place->exists ? EFFECT_CHANGE : EFFECT_CREATE;
}

long conclude(struct call *call, const struct place *place, enum action action,
              struct verdict verdict, const char *reason)
{
    const struct event event = {
        .op = action == ACT_READ ? POLICY_READ : POLICY_WRITE,
        .target = place->path,
        .effect = effect_of(place, action),
        .directory =
            action == ACT_MAKE_DIRECTORY || (place->exists && S_ISDIR(place->status.st_mode)),
        .reason = verdict.allowed ? NULL : reason,
    };
    if (place->path[0] == '/' && !call_permits(call, event, verdict))
        return -EACCES;
    return call->session->facts & WHEN_ENFORCING ? 0 : CALL_CONTINUE;
}

long permit(struct call *call, const struct place *place, enum action action)
{
    struct verdict verdict = decide_action(call, place, action);
    if (!verdict.allowed || action != ACT_MAKE_SYMLINK)
        return conclude(call, place, action, verdict, NULL);
    const struct verdict as_link = decide_symlink(call->session->image, place->path);
    return conclude(call, place, action, as_link.allowed ? verdict : as_link,
                    "a symlink here would redirect a path that the policy names");
}
