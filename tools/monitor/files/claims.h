/* What makes deciding on a path and changing it one step, with no lock that a stalled file system
 * could keep: a call claims each path that it may change, and waits only for calls on that path or
 * for a move of a tree that holds it. */
#pragma once

#include "tools/monitor/call.h"

/* With `whole_tree`, what lies beneath `path` is claimed too. Returns 0; or CALL_AGAIN if another
 * call has changed anything since call->changes_seen was counted, so that `path` may be out of
 * date; or the error that ended the wait. */
int claims_take(struct call *call, const char *path, bool whole_tree);

void claims_release(struct call *call);
uint32_t claims_count_changes(void);
