/* Hooks for the calls that change a file without opening it.
 *
 * A chmod to the mode that a file already has is passed on like any other: it still moves the
 * change time, wakes watchers and can be refused, so the shim could not answer it exactly. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <utime.h>

#include "shim/hook.h"

CHECKED_HOOK(truncate, (const char *path, off_t length), (path, length), CHANGES_PATH);
HOOK_ALIAS(truncate64, truncate);

CHECKED_HOOK(chmod, (const char *path, mode_t mode), (path, mode), CHANGES_PATH);
CHECKED_HOOK(lchmod, (const char *path, mode_t mode), (path, mode), CHANGES_LINK);
CHECKED_HOOK(fchmod, (int fd, mode_t mode), (fd, mode), CHANGES_DESCRIPTOR);
CHECKED_HOOK(fchmodat, (int directory, const char *path, mode_t mode, int flags),
             (directory, path, mode, flags), CHANGES_AT(flags));
CHECKED_HOOK(chown, (const char *path, uid_t owner, gid_t group), (path, owner, group),
             CHANGES_PATH);
CHECKED_HOOK(lchown, (const char *path, uid_t owner, gid_t group), (path, owner, group),
             CHANGES_LINK);
CHECKED_HOOK(fchown, (int fd, uid_t owner, gid_t group), (fd, owner, group), CHANGES_DESCRIPTOR);
CHECKED_HOOK(fchownat, (int directory, const char *path, uid_t owner, gid_t group, int flags),
             (directory, path, owner, group, flags), CHANGES_AT(flags));
CHECKED_HOOK(utime, (const char *path, const struct utimbuf *times), (path, times), CHANGES_PATH);
CHECKED_HOOK(utimes, (const char *path, const struct timeval times[2]), (path, times),
             CHANGES_PATH);
CHECKED_HOOK(lutimes, (const char *path, const struct timeval times[2]), (path, times),
             CHANGES_LINK);
CHECKED_HOOK(futimes, (int fd, const struct timeval times[2]), (fd, times), CHANGES_DESCRIPTOR);
CHECKED_HOOK(futimens, (int fd, const struct timespec times[2]), (fd, times), CHANGES_DESCRIPTOR);
CHECKED_HOOK(utimensat,
             (int directory, const char *path, const struct timespec times[2], int flags),
             (directory, path, times, flags), CHANGES_AT(flags));
