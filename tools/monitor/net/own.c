/* Holding a socket would keep it open. An epoll set refers to it weakly instead: the kernel removes
 * the entry with the last close, and lists what is left in the set's fdinfo. */
#include "tools/monitor/net/own.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "policy/base/file.h"
#include "policy/base/memory.h"

#define FDINFO_LIMIT ((size_t)16 << 20)
#define PRUNE_SLACK 64

struct claim {
    ino_t inode;
    enum socket_kind kind;
    int type;
    bool listening;
    bool dual_stack;
    struct socket_name name;
    struct endpoint endpoint; /* TCP and UDP */
};

struct socket_file {
    int fd; /* keeps the inode's number from being used again */
    dev_t device;
    ino_t inode;
};

static struct claim *claims;
static size_t claim_count, claims_after_pruning;
static struct socket_file *files;
static size_t file_count;
static int weak_set = -1, weak_set_info = -1;

static bool open_weak_set(void)
{
    if (weak_set < 0)
        weak_set = epoll_create1(EPOLL_CLOEXEC);
    if (weak_set >= 0 && weak_set_info < 0) {
        AUTO_FREE char *path = must_format("/proc/self/fdinfo/%d", weak_set);
        weak_set_info = open(path, O_RDONLY | O_CLOEXEC);
    }
    return weak_set_info >= 0;
}

static struct claim *find_claim(ino_t inode)
{
    for (size_t i = 0; i < claim_count; i++) {
        if (claims[i].inode == inode)
            return &claims[i];
    }
    return NULL;
}

/* shutdown() ends listening and leaves the socket open. That shows as a hang-up. */
static void note_shutdowns(void)
{
    for (struct epoll_event event; epoll_wait(weak_set, &event, 1, 0) == 1;) {
        struct claim *claim = find_claim(event.data.u64);
        if (claim)
            *claim = (struct claim){.inode = claim->inode};
    }
}

/* Returns false, with nothing changed, if the kernel's list cannot be read. */
static bool prune(void)
{
    CLEANUP(bytes_done) struct bytes info = {0};
    if (lseek(weak_set_info, 0, SEEK_SET) < 0 || read_all(weak_set_info, FDINFO_LIMIT, &info) < 0)
        return false;
    note_shutdowns();
    size_t kept = 0;
    for (size_t i = 0; i < claim_count; i++) {
        char field[32];
        snprintf(field, sizeof(field), " ino:%llx ", (unsigned long long)claims[i].inode);
        if (strstr(info.data, field))
            claims[kept++] = claims[i];
    }
    claim_count = claims_after_pruning = kept;
    return true;
}

void own_add(const struct caller_socket *socket)
{
    struct claim claim = {.kind = socket->kind, .type = socket->type};
    claim.name.length = sizeof(claim.name.storage);
    struct stat status;
    if (!open_weak_set() || fstat(socket->fd, &status) < 0 ||
        getsockname(socket->fd, &claim.name.any, &claim.name.length) < 0)
        return;
    claim.inode = status.st_ino;
    endpoint_from_name(&claim.name, &claim.endpoint);
    claim.dual_stack =
        socket->family == AF_INET6 && socket_option(socket->fd, IPPROTO_IPV6, IPV6_V6ONLY) == 0;
    claim.listening =
        socket->kind == SOCKET_TCP && socket_option(socket->fd, SOL_SOCKET, SO_ACCEPTCONN) > 0;
    if (claim_count > 2 * claims_after_pruning + PRUNE_SLACK)
        prune();
    struct claim *known = find_claim(claim.inode);
    /* A socket that is only bound reports a hang-up too, so that entry carries no inode. */
    struct epoll_event event = {.events = EPOLLONESHOT,
                                .data.u64 = claim.listening ? claim.inode : 0};
    if ((!known || (claim.listening && !known->listening)) &&
        epoll_ctl(weak_set, EPOLL_CTL_ADD, socket->fd, &event) < 0 &&
        epoll_ctl(weak_set, EPOLL_CTL_MOD, socket->fd, &event) < 0)
        return;
    if (!known) {
        claims = must_resize(claims, claim_count + 1, sizeof(*claims));
        known = &claims[claim_count++];
    }
    *known = claim;
}

static bool any_claim(bool (*matches)(const struct claim *, const struct claim *),
                      const struct claim *wanted)
{
    for (size_t i = 0; i < claim_count; i++) {
        if (claims[i].kind == wanted->kind && matches(&claims[i], wanted))
            return true;
    }
    return false;
}

static bool any_live_claim(bool (*matches)(const struct claim *, const struct claim *),
                           const struct claim *wanted)
{
    return any_claim(matches, wanted) && prune() && any_claim(matches, wanted);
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

void own_add_file(int file)
{
    struct stat status;
    size_t kept = 0;
    for (size_t i = 0; i < file_count; i++) {
        if (fstat(files[i].fd, &status) == 0 && status.st_nlink > 0)
            files[kept++] = files[i];
        else
            close(files[i].fd);
    }
    file_count = kept;
    if (fstat(file, &status) < 0) {
        close(file);
        return;
    }
    files = must_resize(files, file_count + 1, sizeof(*files));
    files[file_count++] = (struct socket_file){file, status.st_dev, status.st_ino};
}

bool own_has_file(int file)
{
    struct stat status;
    if (fstat(file, &status) < 0)
        return false;
    for (size_t i = 0; i < file_count; i++) {
        if (files[i].device == status.st_dev && files[i].inode == status.st_ino)
            return true;
    }
    return false;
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
