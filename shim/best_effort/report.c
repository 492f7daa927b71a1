#include "shim/best_effort/report.h"

#include <limits.h>
#include <stdatomic.h>
#include <string.h>

#include "policy/base/clock.h"
#include "policy/base/path.h"
#include "policy/match/advice.h"
#include "shim/scratch.h"
#include "shim/state.h"
#include "shim/system.h"

#define REMEMBERED_TARGETS 4096

struct report_buffer {
    struct shim_report header;
    char strings[SHIM_REPORT_LIMIT - sizeof(struct shim_report)];
    char program[PATH_MAX];
};

struct explanation {
    char rule[EXPLANATION_SIZE];
    char command[EXPLANATION_SIZE];
    char glob[EXPLANATION_SIZE];
    char line[EXPLANATION_SIZE];
};

/* A string that does not fit is left out whole, so the report stays well formed. */
static void add_string(struct report_buffer *report, const char *string)
{
    const size_t size = strlen(string) + 1;
    if (size > SHIM_REPORT_LIMIT - report->header.size)
        return;
    memcpy(report->strings + (report->header.size - sizeof(report->header)), string, size);
    report->header.size += (uint32_t)size;
}

static void send_report(const struct decision *decision)
{
    SCRATCH(struct report_buffer, report);
    if (!report)
        return;
    const struct policy_rule *rule = decision->verdict.rule;
    report->header = (struct shim_report){
        .size = sizeof(report->header),
        .rule = rule ? (uint32_t)(rule - shim.image->rules) : IMAGE_NO_RULE,
        .pid = getpid(),
        .parent = getppid(),
        .op = decision->op,
        .flags = decision->flags | (decision->verdict.allowed ? REPORT_ALLOWED : 0),
        .time = (double)clock_now(CLOCK_MONOTONIC) / SECOND,
    };
    add_string(report, system_program(report->program, PATH_MAX) < 0 ? "?" : report->program);
    add_string(report, decision->call);
    add_string(report, decision->target);
    add_string(report, decision->reason ?: "");
    for (char *const *word = decision->argv; word && *word; word++)
        add_string(report, *word);
    private_append(SHIM_ONLY_REPORTS, report, report->header.size);
}

/* Each line has one place in the table, so a rare collision repeats a line but never hides one. */
static bool is_first_time(const char *line)
{
    typedef _Atomic uint64_t table[REMEMBERED_TARGETS];
    static table *_Atomic seen;
    if (!seen) {
        table *made = scratch_take(sizeof(table)).data;
        if (!made)
            return true;
        memset((void *)made, 0, sizeof(table));
        seen = made;
    }
    const uint64_t hash = fingerprint((uint64_t)getpid(), line);
    return atomic_exchange(&(*seen)[(hash >> 24) % REMEMBERED_TARGETS], hash) != hash;
}

static void explain(const struct decision *decision)
{
    SCRATCH(struct explanation, words);
    if (!words)
        return;
    struct text rule = TEXT_IN(words->rule);
    describe_rule(&rule, shim.image, decision->verdict.rule);
    struct text command = TEXT_IN(words->command);
    text_add(&command, path_name(decision->target));
    for (char *const *word = decision->argv; word && *word && word[1]; word++) {
        text_add(&command, " ");
        text_add_shell_word(&command, word[1]);
    }
    struct denial denial = {
        .op = decision->op,
        .target = decision->op == POLICY_RUN ? command.data : decision->target,
        .rule = rule.data,
        .reason = decision->reason,
        .remedy = remedy_for(shim.image, decision->op, decision->verdict.rule, decision->reason),
    };
    struct text room = TEXT_IN(words->glob);
    advise(&denial, shim.image, decision->verdict.rule, NULL, &room);
    struct text line = TEXT_IN(words->line);
    describe_denial(&line, image_string(shim.image, shim.image->home), &denial);
    if (is_first_time(line.data))
        notice_write(line.data, line.length);
}

int report_decision(const struct decision *decision)
{
    if (!decision->verdict.allowed || shim.records_everything)
        send_report(decision);
    if (decision->verdict.allowed)
        return 0;
    explain(decision);
    return -EACCES;
}

void report_unchecked(const char *program, const char *warning)
{
    send_report(&(struct decision){.call = "exec",
                                   .op = POLICY_RUN,
                                   .target = program,
                                   .reason = warning,
                                   .flags = REPORT_UNCHECKED});
}
