/* Holding a socket would keep it open. An epoll set refers to it weakly instead: the kernel removes
 * the entry with the last close, and lists what is left in the set's fdinfo. Claims are spread
 * over many sets, so that each list is short. */
#include "tools/monitor/net/own.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "policy/base/file.h"
#include "policy/base/lock.h"
#include "policy/match/hash.h"

#define FDINFO_LIMIT ((size_t)16 << 20)
#define PRUNE_SLACK 8
#define SETS 251

struct claim {
    ino_t inode;
    enum socket_kind kind;
    int type; /* 0 for a socket file */
    bool listening;
    bool dual_stack;
    struct socket_name name;  /* an abstract one, or a file's device and inode */
    struct endpoint endpoint; /* TCP and UDP */
};

struct set {
    struct claim *claims;
    size_t count, count_after_pruning;
    int epoll; /* 0 until it is needed */
};

pthread_mutex_t own_binding = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct set sets[SETS];

static struct set *set_for(const struct claim *claim)
{
    const struct span name = {(const char *)&claim->name.any, claim->name.length};
    return &sets[(claim->kind == SOCKET_UNIX ? hash_more(HASH_START, name) : claim->endpoint.port) %
                 SETS];
}

static struct claim *find_claim(const struct set *set, ino_t inode)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->claims[i].inode == inode)
            return &set->claims[i];
    }
    return NULL;
}

/* Returns false, with nothing changed, if the kernel's list cannot be read. */
static bool prune(struct set *set)
{
    char text[48];
    (void)snprintf(text, sizeof(text), "/proc/self/fdinfo/%d", set->epoll);
    CLEANUP(bytes_done) struct bytes info = {0};
    if (read_file_at(AT_FDCWD, text, FDINFO_LIMIT, &info) < 0)
        return false;
    /* shutdown() ends listening and leaves the socket open. That shows as a hang-up. */
    for (struct epoll_event event; epoll_wait(set->epoll, &event, 1, 0) == 1;) {
        struct claim *claim = find_claim(set, event.data.u64);
        if (claim)
            *claim = (struct claim){.inode = claim->inode};
    }
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        (void)snprintf(text, sizeof(text), " ino:%llx ", (unsigned long long)set->claims[i].inode);
        if (strstr(info.data, text))
            set->claims[kept++] = set->claims[i];
    }
    set->count = set->count_after_pruning = kept;
    return true;
}

static void add_to(struct set *set, int socket, const struct claim *claim)
{
    if (set->epoll <= 0 && (set->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return;
    if (set->count > 2 * set->count_after_pruning + PRUNE_SLACK)
        prune(set);
    struct claim *known = find_claim(set, claim->inode);
    /* A socket that is only bound reports a hang-up too, so that entry carries no inode. */
    struct epoll_event event = {.events = EPOLLONESHOT,
                                .data.u64 = claim->listening ? claim->inode : 0};
    if ((!known || (claim->listening && !known->listening)) &&
        epoll_ctl(set->epoll, EPOLL_CTL_ADD, socket, &event) < 0 &&
        epoll_ctl(set->epoll, EPOLL_CTL_MOD, socket, &event) < 0)
        return;
    if (!known) {
        set->claims = must_resize(set->claims, set->count + 1, sizeof(*claim));
        known = &set->claims[set->count++];
    }
    *known = *claim;
}

static void add(int socket, struct claim claim)
{
    struct stat status;
    if (fstat(socket, &status) < 0)
        return;
    claim.inode = status.st_ino;
    HOLD(&lock);
    add_to(set_for(&claim), socket, &claim);
}

void own_add(const struct caller_socket *socket)
{
    struct claim claim = {.kind = socket->kind, .type = socket->type};
    claim.name.length = sizeof(claim.name.storage);
    if (getsockname(socket->fd, &claim.name.any, &claim.name.length) < 0)
        return;
    endpoint_from_name(&claim.name, &claim.endpoint);
    claim.dual_stack =
        socket->family == AF_INET6 && socket_option(socket->fd, IPPROTO_IPV6, IPV6_V6ONLY) == 0;
    claim.listening =
        socket->kind == SOCKET_TCP && socket_option(socket->fd, SOL_SOCKET, SO_ACCEPTCONN) > 0;
    add(socket->fd, claim);
}

static bool any_claim(const struct set *set,
                      bool (*matches)(const struct claim *, const struct claim *),
                      const struct claim *wanted)
{
    return ANY(INDEX_BELOW(i, set->count),
               set->claims[i].kind == wanted->kind && matches(&set->claims[i], wanted));
}

static bool any_live_claim(bool (*matches)(const struct claim *, const struct claim *),
                           const struct claim *wanted)
{
    struct set *set = set_for(wanted);
    HOLD(&lock);
    return any_claim(set, matches, wanted) && prune(set) && any_claim(set, matches, wanted);
}

static bool has_endpoint(const struct claim *claim, const struct claim *wanted)
{
    return endpoint_equal(&claim->endpoint, &wanted->endpoint);
}

static bool receives(const struct claim *claim, const struct claim *wanted)
{
    const struct endpoint *bound = &claim->endpoint;
    const struct endpoint *to = &wanted->endpoint;
    if (bound->port != to->port || (claim->kind == SOCKET_TCP && !claim->listening))
        return false;
    if (!address_is_wildcard(&bound->address))
        return address_equal(&bound->address, &to->address);
    return address_is_loopback(&to->address) &&
           (endpoint_family(bound) == endpoint_family(to) ||
            (claim->dual_stack && endpoint_family(bound) == AF_INET6));
}

static bool has_name(const struct claim *claim, const struct claim *wanted)
{
    return claim->type == wanted->type && claim->name.length == wanted->name.length &&
           memcmp(&claim->name.any, &wanted->name.any, claim->name.length) == 0;
}

bool own_receives(enum socket_kind kind, const struct endpoint *to)
{
    return any_live_claim(receives, &(struct claim){.kind = kind, .endpoint = *to});
}

bool own_is_bound(enum socket_kind kind, const struct endpoint *endpoint)
{
    return any_live_claim(has_endpoint, &(struct claim){.kind = kind, .endpoint = *endpoint});
}

bool own_has_abstract(int type, const struct socket_name *name)
{
    return any_live_claim(has_name,
                          &(struct claim){.kind = SOCKET_UNIX, .type = type, .name = *name});
}

/* A bound socket keeps its file's inode, so for as long as the claim lasts the number is not
 * reused. */
static struct claim claim_for_file(int file)
{
    struct stat status = {0};
    (void)fstat(file, &status);
    const uint64_t identity[] = {status.st_dev, status.st_ino};
    struct claim claim = {.kind = SOCKET_UNIX, .name.length = sizeof(identity)};
    memcpy(&claim.name.storage, identity, sizeof(identity));
    return claim;
}

void own_add_file(const struct caller_socket *socket, int file)
{
    add(socket->fd, claim_for_file(file));
}

bool own_has_file(int file)
{
    const struct claim wanted = claim_for_file(file);
    return any_live_claim(has_name, &wanted);
}

int probe_vacancy(const struct socket_name *name, int type, bool dual_stack)
{
    AUTO_CLOSE int probe = OR_ERRNO(socket(name->any.sa_family, type | SOCK_CLOEXEC, 0));
    if (probe < 0)
        return probe;
    if (type == SOCK_STREAM) /* Connections that linger are not someone. */
        setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (name->any.sa_family == AF_INET6)
        setsockopt(probe, IPPROTO_IPV6, IPV6_V6ONLY, &(int){!dual_stack}, sizeof(int));
    return OR_ERRNO(bind(probe, &name->any, name->length));
}
