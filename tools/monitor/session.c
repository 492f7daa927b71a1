/* What a decision leads to: the log, the caller's note and notices for the user. */
#include "tools/monitor/session.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/cleanup.h"
#include "tools/monitor/caller.h"
#include "tools/monitor/notes.h"
#include "tools/record/event.h"
#include "tools/record/message.h"

#define MAX_NOTICES 32

static const char fixed_rule_reason[] =
    "`agentguard allow` cannot lift a rule that comes from the command line or guards agentguard's "
    "own files; only a run without that rule can";

static pthread_mutex_t recording = PTHREAD_MUTEX_INITIALIZER; /* taken before `lock` */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct policy_image **old_images;
static size_t old_image_count;
static struct strings notices;
static bool is_said[MAX_NOTICES];

bool session_refresh(struct session *session)
{
    pthread_mutex_lock(&lock);
    const bool changed = (session->facts & WHEN_ENFORCING) && policy_refresh(session->policy);
    if (changed) {
        old_images = must_resize(old_images, old_image_count + 1, sizeof(void *));
        old_images[old_image_count++] = session->image;
        session->image = session->policy->image;
    }
    pthread_mutex_unlock(&lock);
    return changed;
}

void session_notice(struct session *session, const char *format, ...)
{
    char line[EXPLANATION_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    bool news = !session->quiet && notices.count < MAX_NOTICES;
    for (size_t i = 0; i < notices.count && news; i++)
        news = strcmp(notices.items[i], line) != 0;
    const bool now = news && !is_full_screen(STDERR_FILENO);
    if (news) {
        is_said[notices.count] = now;
        strings_add(&notices, line);
    }
    pthread_mutex_unlock(&lock);
    if (now)
        say("%s", line);
}

void session_end(struct session *session)
{
    pthread_mutex_lock(&recording);
    pthread_mutex_lock(&lock);
    session->policy->keep_images = true;
    for (size_t i = 0; i < notices.count; i++) {
        if (!is_said[i])
            say("%s", notices.items[i]);
    }
}

/* Another thread may have refreshed the policy since `rule` was chosen. */
static const struct policy_image *image_holding(const struct session *session,
                                                const struct policy_rule *rule)
{
    const struct policy_image *found = session->image;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < old_image_count; i++) {
        if ((uintptr_t)rule - (uintptr_t)old_images[i] < old_images[i]->size)
            found = old_images[i];
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static void prepare_note(struct call *call, const struct event *event)
{
    const struct policy_image *image = call->session->image;
    AUTO_FREE char *command = event->argv ? command_line(event->argv, EXPLANATION_SIZE / 4) : NULL;
    const struct denial denial = {event->op, command ? command : event->target, event->rule,
                                  event->reason, event->remedy};
    struct text note = TEXT_IN(call->note);
    describe_denial(&note, image_string(image, image->home), &denial);
    call->has_note = true;
}

bool call_permits(struct call *call, struct event event, struct verdict verdict)
{
    const struct session *session = call->session;
    if (verdict.allowed && !(session->facts & WHEN_RECORDING))
        return true;

    pthread_mutex_lock(&recording);
    char program[PATH_MAX];
    char rule[EXPLANATION_SIZE / 2];
    struct text rule_text = TEXT_IN(rule);
    describe_rule(&rule_text, image_holding(session, verdict.rule), verdict.rule);
    caller_read_link(call, "exe", program);
    event.pid = call_process(call);
    event.parent = caller_parent(call);
    event.program = program;
    event.call = event.call ? event.call : call->name;
    event.allowed = verdict.allowed;
    event.protected_target =
        !verdict.allowed && verdict.rule && (verdict.rule->flags & RULE_PRESET);
    event.rule = rule;
    if (!verdict.allowed && verdict.rule &&
        verdict.rule->layer > session->policy->allowance_layer) {
        event.remedy = "";
        event.reason = event.reason ?: fixed_rule_reason;
    }
    recorder_add(session->recorder, &event);
    pthread_mutex_unlock(&recording);

    if (verdict.allowed || !(session->facts & WHEN_ENFORCING))
        return true;
    if (!session->quiet && notes_is_news(event.pid, event.target))
        prepare_note(call, &event);
    return false;
}
