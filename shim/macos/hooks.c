/* Hooks for the functions that only macOS has. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/attr.h>
#include <sys/clonefile.h>
#include <sys/stat.h>

#include "shim/hook.h"
#include "shim/hooks/shared.h"

HOOK(int, renamex_np, const char *source, const char *path, unsigned flags)
{
    return CHANGE("renamex_np", NAME_RENAME, AT_FDCWD, path, .source_directory = AT_FDCWD,
                  .source = source, .flags = (int)flags);
}

HOOK(int, renameatx_np, int from, const char *source, int directory, const char *path,
     unsigned flags)
{
    return CHANGE("renameatx_np", NAME_RENAME, directory, path, .source_directory = from,
                  .source = source, .flags = (int)flags);
}

HOOK(int, exchangedata, const char *one, const char *other, unsigned options)
{
    return FORWARD(check_path("exchangedata", AT_FDCWD, one, USE_CHANGE)
                       ?: check_path("exchangedata", AT_FDCWD, other, USE_CHANGE),
                   exchangedata(one, other, options));
}

HOOK(int, clonefileat, int from, const char *source, int directory, const char *path,
     uint32_t flags)
{
    return FORWARD(
        check_path("clonefile", from, source, flags & CLONE_NOFOLLOW ? USE_LINK_ITSELF : USE_READ)
            ?: check_path("clonefile", directory, path, USE_CREATE_NEW),
        clonefileat(from, source, directory, path, flags));
}

HOOK(int, clonefile, const char *source, const char *path, uint32_t flags)
{
    return hook_clonefileat(AT_FDCWD, source, AT_FDCWD, path, flags);
}

HOOK(int, fclonefileat, int fd, int directory, const char *path, uint32_t flags)
{
    return FORWARD(check_path("fclonefileat", directory, path, USE_CREATE_NEW),
                   fclonefileat(fd, directory, path, flags));
}

static int check_change(const char *call, const char *path, bool link_itself)
{
    return check_change_at(call, AT_FDCWD, path, link_itself ? AT_SYMLINK_NOFOLLOW : 0);
}

HOOK(int, chflags, const char *path, uint32_t flags)
{
    return FORWARD(check_change("chflags", path, false), chflags(path, flags));
}

HOOK(int, lchflags, const char *path, uint32_t flags)
{
    return FORWARD(check_change("lchflags", path, true), lchflags(path, flags));
}

HOOK(int, fchflags, int fd, uint32_t flags)
{
    return FORWARD(check_descriptor("fchflags", fd), fchflags(fd, flags));
}

HOOK(int, setattrlist, const char *path, void *list, void *values, size_t size, unsigned options)
{
    return FORWARD(check_change("setattrlist", path, options & FSOPT_NOFOLLOW),
                   setattrlist(path, list, values, size, options));
}

HOOK(int, execvP, const char *name, const char *search, char *const argv[])
{
    return guarded_exec_search((struct exec_request){"execvP", AT_FDCWD, name, argv, 0}, search,
                               system_environment());
}

HOOK(int, connectx, int fd, const sa_endpoints_t *ends, sae_associd_t association, unsigned flags,
     const struct iovec *data, unsigned count, size_t *sent, sae_connid_t *connection)
{
    return FORWARD(ends ? check_address("connectx", fd, ends->sae_dstaddr, ends->sae_dstaddrlen)
                        : 0,
                   connectx(fd, ends, association, flags, data, count, sent, connection));
}
