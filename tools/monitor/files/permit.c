#include "tools/monitor/files/permit.h"

#include <string.h>

#include "policy/base/file.h"
#include "tools/monitor/files/git_pointer.h"
#include "tools/monitor/files/repositories.h"
#include "tools/monitor/files/shared.h"
#include "tools/monitor/files/terminals.h"
#include "tools/monitor/proc.h"

static bool is_own_process(const char *path)
{
    return task_is_inside((pid_t)strtol(path + strlen("/proc/"), NULL, 10));
}

bool has_standing(enum standing standing, const char *path)
{
    static bool (*const tests[])(const char *path) = {
        [IS_OWN_TERMINAL] = terminal_is_ours,
        [IS_FREE_NAME] = is_free_name,
        [IN_OWN_SHARED_FILE] = shared_is_ours,
        [IS_OWN_PROCESS] = is_own_process,
        [IN_OWN_REPOSITORY] = repository_is_ours,
        [IN_NEW_REPOSITORY] = repository_is_new,
        [IS_POINTED_THROUGH] = git_pointer_passes_through,
    };
    return tests[standing](path);
}

struct verdict decide_action(struct call *call, const struct place *place, enum action action)
{
    const bool is_nameless = action == ACT_SET_ATTRIBUTES && place->status.st_nlink == 0;
    const struct access access = {action, is_nameless ? "" : place->path,
                                  place->exists ? place->status.st_mode : 0,
                                  place->link_rules[op_of(action)], has_standing};
    const struct verdict verdict = authorize(call->session->image, &access);
    if (verdict.allowed || !session_refresh(call->session))
        return verdict;
    return authorize(call->session->image, &access);
}

struct event event_of(const struct place *place, enum action action)
{
    const enum effect writing = place->exists ? EFFECT_CHANGE : EFFECT_CREATE;
    return (struct event){
        .op = op_of(action),
        .target = place->path,
        .effect = action == ACT_READ     ? EFFECT_NONE
                  : action == ACT_REMOVE ? EFFECT_DELETE
                                         : writing,
        .directory =
            action == ACT_MAKE_DIRECTORY || (place->exists && S_ISDIR(place->status.st_mode)),
    };
}

long conclude(struct call *call, const struct place *place, enum action action,
              struct verdict verdict)
{
    if (place->path[0] == '/' && !call_permits(call, event_of(place, action), verdict))
        return -EACCES;
    return call->session->facts & WHEN_ENFORCING ? 0 : CALL_CONTINUE;
}

long permit(struct call *call, const struct place *place, enum action action)
{
    return conclude(call, place, action, decide_action(call, place, action));
}
