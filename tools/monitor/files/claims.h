/* What makes deciding on a path and changing it one step, with no lock that a stalled file system
 * could keep: a call claims each path that it may change, and waits only for calls on that path or
 * for a move of a tree that holds it. */
#pragma once

#include "tools/monitor/call.h"

enum claim_kind {
    CLAIM_ENTRY,
    CLAIM_TREE, /* The entry, and all that lies beneath it. */
    /* A caller runs on before the monitor has closed its own copy of a file that it opened. That
     * copy would keep the file from being run, and its flock() alive, so such calls wait for it. */
    CLAIM_COPY,
};

/* Returns 0; or CALL_AGAIN if another call may have changed or moved `path` since
 * call->changes_seen was counted; or the error that ended the wait. */
int claims_take(struct call *call, const char *path, enum claim_kind kind);

/* Takes a CLAIM_COPY, only to wait for another call's, and releases all of this call's claims. */
int claims_await_copy(struct call *call, const char *path);

/* Whether another call may have moved `path` since call->changes_seen was counted. */
bool claims_may_have_moved(const struct call *call, const char *path);

void claims_release(struct call *call);
void claims_keep_copies(struct call *call); /* and release the rest */
uint32_t claims_count_changes(void);
