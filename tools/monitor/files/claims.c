#include "tools/monitor/files/claims.h"

#include <linux/futex.h>
#include <pthread.h>
#include <strings.h>
#include <utlist.h>

#include "policy/base/linux/kernel.h"

/* A caller that keeps changing its arguments must not gather claims with each attempt. */
#define MAX_CLAIMS 8

struct claim {
    struct claim *prev, *next;
    const struct call *call;
    bool whole_tree;
    size_t length;
    char path[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct claim *claims;
static _Atomic uint32_t changes; /* also the futex on which calls wait for a claim */
static bool has_waiters;

uint32_t claims_count_changes(void)
{
    return changes;
}

/* The file system may ignore case. */
static bool covers(const struct claim *one, const struct claim *other)
{
    return other->length >= one->length && strncasecmp(one->path, other->path, one->length) == 0 &&
           (other->length == one->length || (one->whole_tree && other->path[one->length] == '/'));
}

static int wait_for_release(struct call *call, uint32_t seen)
{
    seen += call->claim_count > 0;
    claims_release(call); /* Two calls that each held one end of the other's move would hang. */
    pthread_mutex_lock(&lock);
    has_waiters = true;
    pthread_mutex_unlock(&lock);
    call_block_begin(call);
    long result = OR_ERRNO(syscall(SYS_futex, &changes, FUTEX_WAIT_PRIVATE, seen, NULL));
    result = call_block_end(call, result);
    return result == 0 || result == -EAGAIN ? CALL_AGAIN : (int)result;
}

int claims_take(struct call *call, const char *path, bool whole_tree)
{
    const size_t length = strlen(path);
    AUTO_FREE struct claim *wanted = must_allocate(sizeof(*wanted) + length + 1);
    *wanted = (struct claim){.call = call, .whole_tree = whole_tree, .length = length};
    memcpy(wanted->path, path, length + 1);

    bool is_held = false;
    bool must_wait = false;
    pthread_mutex_lock(&lock);
    const uint32_t seen = changes;
    for (const struct claim *claim = claims; claim; claim = claim->next) {
        if (claim->call != call)
            must_wait |= covers(claim, wanted) || covers(wanted, claim);
        else
            is_held |= claim->whole_tree >= whole_tree && covers(claim, wanted);
    }
    if (!is_held && !must_wait) {
        DL_APPEND(claims, wanted);
        wanted = NULL;
        call->claim_count++;
    }
    pthread_mutex_unlock(&lock);
    if (must_wait)
        return wait_for_release(call, seen);
    if (is_held || seen == call->changes_seen)
        return 0;
    if (call->claim_count > MAX_CLAIMS)
        claims_release(call);
    return CALL_AGAIN; /* The claim stays, so that the next attempt finds it held. */
}

void claims_release(struct call *call)
{
    if (!TAKE(call->claim_count, 0))
        return;
    pthread_mutex_lock(&lock);
    for (struct claim *next = claims, *claim; (claim = next);) {
        next = claim->next;
        if (claim->call == call) {
            DL_DELETE(claims, claim);
            free(claim);
        }
    }
    changes++;
    const bool wakes = TAKE(has_waiters, false);
    pthread_mutex_unlock(&lock);
    if (wakes)
        syscall(SYS_futex, &changes, FUTEX_WAKE_PRIVATE, INT_MAX);
}
