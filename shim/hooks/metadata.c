/* Hooks for the calls that change a file without opening it.
 *
 * A chmod to the mode that a file already has is passed on like any other: it still moves the
 * change time, wakes watchers and can be refused, so the shim could not answer it exactly. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <utime.h>

#include "shim/hook.h"

HOOK(int, truncate, const char *path, off_t length)
{
    return FORWARD(check_path("truncate", AT_FDCWD, path, USE_CHANGE),
                   REAL(truncate)(path, length));
}
HOOK_ALIAS(truncate64, truncate);

HOOK(int, chmod, const char *path, mode_t mode)
{
    return FORWARD(check_path("chmod", AT_FDCWD, path, USE_CHANGE), REAL(chmod)(path, mode));
}

HOOK(int, lchmod, const char *path, mode_t mode)
{
    return FORWARD(check_path("lchmod", AT_FDCWD, path, USE_CHANGE | USE_LINK_ITSELF),
                   REAL(lchmod)(path, mode));
}

HOOK(int, fchmod, int fd, mode_t mode)
{
    return FORWARD(check_descriptor("fchmod", fd), REAL(fchmod)(fd, mode));
}

HOOK(int, fchmodat, int directory, const char *path, mode_t mode, int flags)
{
    return FORWARD(check_change_at("fchmodat", directory, path, flags),
                   REAL(fchmodat)(directory, path, mode, flags));
}

HOOK(int, chown, const char *path, uid_t owner, gid_t group)
{
    return FORWARD(check_path("chown", AT_FDCWD, path, USE_CHANGE),
                   REAL(chown)(path, owner, group));
}

HOOK(int, lchown, const char *path, uid_t owner, gid_t group)
{
    return FORWARD(check_path("lchown", AT_FDCWD, path, USE_CHANGE | USE_LINK_ITSELF),
                   REAL(lchown)(path, owner, group));
}

HOOK(int, fchown, int fd, uid_t owner, gid_t group)
{
    return FORWARD(check_descriptor("fchown", fd), REAL(fchown)(fd, owner, group));
}

HOOK(int, fchownat, int directory, const char *path, uid_t owner, gid_t group, int flags)
{
    return FORWARD(check_change_at("fchownat", directory, path, flags),
                   REAL(fchownat)(directory, path, owner, group, flags));
}

HOOK(int, utime, const char *path, const struct utimbuf *times)
{
    return FORWARD(check_path("utime", AT_FDCWD, path, USE_CHANGE), REAL(utime)(path, times));
}

HOOK(int, utimes, const char *path, const struct timeval times[2])
{
    return FORWARD(check_path("utimes", AT_FDCWD, path, USE_CHANGE), REAL(utimes)(path, times));
}

HOOK(int, lutimes, const char *path, const struct timeval times[2])
{
    return FORWARD(check_path("lutimes", AT_FDCWD, path, USE_CHANGE | USE_LINK_ITSELF),
                   REAL(lutimes)(path, times));
}

HOOK(int, futimes, int fd, const struct timeval times[2])
{
    return FORWARD(check_descriptor("futimes", fd), REAL(futimes)(fd, times));
}

HOOK(int, futimens, int fd, const struct timespec times[2])
{
    return FORWARD(check_descriptor("futimens", fd), REAL(futimens)(fd, times));
}

HOOK(int, utimensat, int directory, const char *path, const struct timespec times[2], int flags)
{
    return FORWARD(check_change_at("utimensat", directory, path, flags),
                   REAL(utimensat)(directory, path, times, flags));
}
