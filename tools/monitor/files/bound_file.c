#include "tools/monitor/files/sockets.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/stat.h>

#include "policy/base/cleanup.h"

/* The low 32 bits of the file's inode number, from sock_diag(7), or a negative errno. */
static int64_t ask_for_inode(int bound)
{
    struct stat status;
    AUTO_CLOSE const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0 || fstat(bound, &status) < 0)
        return -errno;
    const struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof(request),
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_ino = (uint32_t)status.st_ino,
         .udiag_show = UDIAG_SHOW_VFS,
         .udiag_cookie = {UINT32_MAX, UINT32_MAX}},
    };
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        struct rtattr attribute;
        struct unix_diag_vfs file;
    } reply = {0};
    if (send(kernel, &request, sizeof(request), 0) < 0 ||
        recv(kernel, &reply, sizeof(reply), MSG_DONTWAIT) < 0)
        return -errno;
    if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || reply.attribute.rta_type != UNIX_DIAG_VFS)
        return -ENOTSUP;
    return reply.file.udiag_vfs_ino;
}

static bool is_earlier(struct timespec one, struct timespec other)
{
    return one.tv_sec != other.tv_sec ? one.tv_sec < other.tv_sec : one.tv_nsec < other.tv_nsec;
}

bool is_bound_file(int socket, int file, struct timespec before)
{
    struct stat status;
    if (fstat(file, &status) < 0 || !S_ISSOCK(status.st_mode))
        return false;
    const int64_t inode = ask_for_inode(socket);
    if (inode >= 0)
        return inode == (uint32_t)status.st_ino;
    /* Without unix_diag, a weaker sign: the file was made just now, and not linked or moved. */
    return !is_earlier(status.st_mtim, before) && !is_earlier(status.st_mtim, status.st_ctim) &&
           !is_earlier(status.st_ctim, status.st_mtim);
}
