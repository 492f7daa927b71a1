/* --ask. A handler never waits for the user: it denies the call and leaves a question, and is run
 * again once that is settled. An approval is a new rule, so the call is decided afresh. */
#pragma once

#include "policy/protocol/warden.h"
#include "tools/monitor/call.h"

#define QUESTIONS_PER_CALL 2 /* A rename has two ends. */

/* The question for a denial, to be freed; or NULL if it is not one to ask. The warden knows more
 * reasons not to. `event` has its pid and program. */
struct warden_order *ask_prepare(const struct session *session, const struct event *event,
                                 struct verdict verdict);

/* Waits for the answer, and adds the rule. `call` and the result are as for warden_consult(). */
long ask_wait(struct session *session, struct call *call, const struct warden_order *question);

/* For a handler's `result`, if it left a question: CALL_AGAIN, or the error of an interruption. */
long ask_conclude(struct call *call, long result);
