#include "tools/monitor/net/clients.h"

#include <sys/socket.h>

#include "tools/monitor/notes.h"
#include "tools/monitor/server.h"

/* Only the pages that are used take memory. */
static _Atomic pid_t processes[2][UINT16_MAX + 1];

void clients_note(int type, uint16_t port, pid_t pid)
{
    processes[type == SOCK_STREAM][port] = pid;
}

pid_t clients_find(int type, uint16_t port)
{
    return processes[type == SOCK_STREAM][port];
}

struct verdict decide_afresh(struct session *session, struct destination destination)
{
    const struct verdict verdict = decide_destination(session->image, destination);
    if (verdict.allowed)
        return verdict;
    session_refresh(session); /* Even if it finds nothing, another thread just may have. */
    return decide_destination(session->image, destination);
}

bool client_permits(struct session *session, pid_t pid, struct event event, struct verdict verdict,
                    struct text *why)
{
    struct worker worker = {.thread = pthread_self()};
    struct call call = {.session = session, .tid = pid, .name = event.call, .worker = &worker};
    const bool permitted = call_permits(&call, event, verdict);
    if (call.note)
        notes_deliver(&call);
    for (size_t i = 0; i < ARRAY_LENGTH(worker.callers); i++)
        caller_forget(&worker.callers[i]);
    if (!permitted && why) {
        char rule[EXPLANATION_SIZE / 2];
        struct text text = TEXT_IN(rule);
        describe_rule(&text, session->image, verdict.rule);
        describe_denial(why, "",
                        &(struct denial){event.op, event.target, rule, event.reason, event.remedy});
    }
    return permitted;
}
