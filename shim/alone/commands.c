/* Checks on the programs that are started. */
#include <string.h>

#include "policy/match/explain.h"
#include "policy/match/path.h"
#include "policy/match/program.h"
#include "shim/alone/check.h"
#include "shim/alone/report.h"
#include "shim/alone/resolve.h"
#include "shim/scratch.h"
#include "shim/state.h"

struct inspection {
    struct resolution program;
    char head[PROGRAM_HEAD_SIZE];
    char name[PATH_MAX];
    char warning[EXPLANATION_SIZE];
};

static size_t read_head(const char *path, char head[PROGRAM_HEAD_SIZE])
{
    AUTO_CLOSE const int fd = system_open_plain(path, O_RDONLY | O_NONBLOCK, 0);
    const ssize_t length = fd < 0 ? -1 : read(fd, head, PROGRAM_HEAD_SIZE);
    return length < 0 ? 0 : (size_t)length;
}

static void warn_if_unchecked(struct inspection *work)
{
    const char *path = work->program.path;
    size_t length = read_head(path, work->head);
    const char *interpreter = script_interpreter(work->head, length);
    if (interpreter) {
        struct text name = TEXT_IN(work->name);
        text_add(&name, interpreter);
        path = name.data;
        length = read_head(path, work->head);
    }
    const enum program_kind kind = classify_program(work->head, length);
    if (kind == PROGRAM_ORDINARY)
        return;
    struct text warning = TEXT_IN(work->warning);
    describe_unchecked_program(&warning, path, kind);
    report_unchecked(path, warning.data);
}

int check_command_name(const char *call, const char *program, char *const argv[])
{
    static const char *const no_words[] = {NULL};
    const struct verdict verdict =
        decide_command(shim.image, program, argv ? (const char *const *)argv : no_words);
    return report_decision(&(struct decision){
        .call = call, .op = POLICY_RUN, .target = program, .argv = argv, .verdict = verdict});
}

int check_command(const char *call, int directory, const char *path, char *const argv[])
{
    if (shim_mode() != SHIM_ALONE)
        return 0;
    if (!path)
        return -EFAULT;
    int result = *path ? check_path(call, directory, path, USE_READ) : 0;
    SCRATCH(struct inspection, work);
    if (result < 0 || !work)
        return result ?: -ENOMEM;
    /* Rules name a program as it was called, so a link at the end of the path is not followed. */
    result = *path ? resolve_path(&work->program, directory, path, false)
                   : resolve_descriptor(&work->program, directory);
    if (result < 0)
        return result == UNRESOLVABLE ? -EACCES : result;
    result = check_command_name(call, work->program.path, argv);
    if (result == 0)
        warn_if_unchecked(work);
    return result;
}
