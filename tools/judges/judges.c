#include "tools/judges/judges.h"

#include "policy/base/cleanup.h"
#include "policy/git/repository.h"

static bool judge_pointer(const struct submission *submission, const char *prefix,
                          struct text *reason)
{
    const struct bytes *current = &submission->current;
    const struct bytes *proposed = &submission->proposed;
    if (proposed->length == 0)
        return true; /* Git stops at an empty one. */
    AUTO_FREE char *target = git_pointer_parse(proposed, prefix);
    if (!target) {
        text_add(reason, *prefix ? "it must be one line, \"gitdir: PATH\"" : "it must be one path");
        return false;
    }
    const bool is_old = current->length == proposed->length &&
                        memcmp(current->data, proposed->data, current->length) == 0;
    submission->report(is_old ? FOUND_OLD_POINTER : FOUND_POINTER, target);
    return true;
}

static bool judge_git_file(const struct submission *submission, struct text *reason)
{
    return judge_pointer(submission, GIT_POINTER_PREFIX, reason);
}

static bool judge_commondir(const struct submission *submission, struct text *reason)
{
    return judge_pointer(submission, "", reason);
}

/* The rows for agents' settings are in their presets. */
static const struct {
    const char *name;
    bool (*judge)(const struct submission *submission, struct text *reason);
} judges[] = {
    {"git/config", judge_git_config},
    {"git/pointer", judge_git_file},
    {"git/commondir", judge_commondir},
};

bool judge_submission(const struct submission *submission, struct text *reason)
{
    const char *name = submission->request.judge;
    for (size_t i = 0; i < ARRAY_LENGTH(judges); i++) {
        if (strcmp(judges[i].name, name) == 0)
            return judges[i].judge(submission, reason);
    }
    return judge_settings(submission, reason);
}
