#include "tools/monitor/files/claims.h"

#include <linux/futex.h>
#include <pthread.h>
#include <strings.h>
#include <utlist.h>

#include "policy/base/linux/kernel.h"
#include "policy/base/lock.h"
#include "policy/base/path.h"
#include "policy/match/hash.h"

/* A caller that keeps changing its arguments must not gather claims with each attempt. */
#define MAX_CLAIMS 64
#define PATH_SLOTS 256

struct claim {
    struct claim *prev, *next;
    const struct call *call;
    enum claim_kind kind;
    uint32_t *last_change;
    size_t length;
    char path[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct claim *claims;
static _Atomic uint32_t changes; /* also the futex on which calls wait for a claim */
static bool has_waiters;
/* That count at the last change to any tree, and to an entry by the hash of its path. */
static uint32_t tree_change, entry_changes[PATH_SLOTS];

uint32_t claims_count_changes(void)
{
    return changes;
}

/* The file system may ignore case. */
static bool covers(const struct claim *one, const struct claim *other)
{
    return other->length >= one->length && strncasecmp(one->path, other->path, one->length) == 0 &&
           (other->length == one->length ||
            (one->kind == CLAIM_TREE && other->path[one->length] == '/'));
}

/* A move waits for a copy, which would otherwise be left under a path that nobody has claimed. */
static bool hinders(const struct claim *held, const struct claim *wanted)
{
    return (wanted->kind == CLAIM_TREE ||
            (held->kind == CLAIM_COPY) == (wanted->kind == CLAIM_COPY)) &&
           (covers(held, wanted) || covers(wanted, held));
}

/* Once the count has wrapped, an old change may pass for a new one, which costs one attempt. */
static bool is_out_of_date(const struct claim *wanted, uint32_t seen)
{
    const uint32_t since = changes - seen;
    if (wanted->kind != CLAIM_ENTRY)
        return wanted->kind == CLAIM_TREE && since > 0;
    return changes - tree_change < since || changes - *wanted->last_change < since;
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

int claims_take(struct call *call, const char *path, enum claim_kind kind)
{
    if (!(call->session->facts & WHEN_ENFORCING))
        return 0;
    const size_t length = strlen(path);
    uint32_t *entry = &entry_changes[hash_more(HASH_START, span_of(path)) % PATH_SLOTS];
    AUTO_FREE struct claim *wanted = must_allocate(sizeof(*wanted) + length + 1);
    *wanted = (struct claim){.call = call,
                             .kind = kind,
                             .last_change = kind == CLAIM_TREE ? &tree_change : entry,
                             .length = length};
    memcpy(wanted->path, path, length + 1);

    bool is_held = false;
    bool must_wait = false;
    pthread_mutex_lock(&lock);
    const uint32_t seen = changes;
    const bool is_stale = is_out_of_date(wanted, call->changes_seen);
    for (const struct claim *claim = claims; claim; claim = claim->next) {
        if (claim->call != call)
            must_wait |= hinders(claim, wanted);
        else if (claim->kind == kind || (claim->kind == CLAIM_TREE && kind == CLAIM_ENTRY))
            is_held |= covers(claim, wanted);
    }
    must_wait &= !is_held; /* Or readers that have come since would starve a move. */
    if (!is_held && !must_wait) {
        DL_APPEND(claims, wanted);
        wanted = NULL;
        call->claim_count++;
    }
    pthread_mutex_unlock(&lock);
    if (must_wait)
        return wait_for_release(call, seen);
    if (is_held || !is_stale)
        return 0;
    if (call->claim_count > MAX_CLAIMS)
        claims_release(call);
    return CALL_AGAIN; /* The claim stays, so that the next attempt finds it held. */
}

int claims_await_copy(struct call *call, const char *path)
{
    const int result = claims_take(call, path, CLAIM_COPY);
    claims_release(call);
    return result;
}

bool claims_may_have_moved(const struct call *call, const char *path)
{
    HOLD(&lock);
    for (const struct claim *claim = claims; claim; claim = claim->next) {
        if (claim->call != call && claim->kind == CLAIM_TREE && path_is_within(path, claim->path))
            return true;
    }
    return changes - tree_change < changes - call->changes_seen;
}

static void release(struct call *call, bool keeps_copies)
{
    if (!call->claim_count)
        return;
    pthread_mutex_lock(&lock);
    const uint32_t now = ++changes;
    for (struct claim *next = claims, *claim; (claim = next);) {
        next = claim->next;
        if (claim->call != call || (claim->kind == CLAIM_COPY && keeps_copies))
            continue;
        if (claim->kind != CLAIM_COPY)
            *claim->last_change = now;
        DL_DELETE(claims, claim); // NOLINT(clang-analyzer-core.NullDereference): it is in the list
        free(claim);
        call->claim_count--;
    }
    if (keeps_copies)
        call->changes_seen = now;
    const bool wakes = TAKE(has_waiters, false);
    pthread_mutex_unlock(&lock);
    if (wakes)
        syscall(SYS_futex, &changes, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void claims_release(struct call *call)
{
    release(call, false);
}

void claims_keep_copies(struct call *call)
{
    release(call, true);
}
