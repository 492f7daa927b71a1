#include "tools/monitor/files/shortcuts.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "policy/base/file.h"
#include "policy/base/linux/kernel.h"
#include "policy/base/path.h"
#include "tools/monitor/caller.h"
#include "tools/monitor/files/place.h"

#define ACCESS_BITS (O_WRONLY | O_RDWR)

static struct stat newest_file;

static bool is_plainly_allowed(struct call *call, int directory, const char *name,
                               enum policy_op op, char path[PATH_MAX])
{
    return !(call->session->facts & WHEN_RECORDING) && place_spell(call, directory, name, path) &&
           !path_is_within(path, "/proc") && decide_path(call->session->image, op, path).allowed;
}

/* Anything else could block or have an effect when it is opened, or be part of a procfs. */
static bool is_ordinary_or_missing(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT;
    return (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) &&
           (major(status.st_dev) != 0 || status.st_size > 0);
}

static void remove_newest_file(struct call *call, const char *path)
{
    AUTO_PLACE struct place place = PLACE_NONE;
    if (place_find(call, AT_FDCWD, path, PLACE_ENTRY, &place) == 0 && place.exists &&
        is_same_inode(&place.status, &newest_file))
        (void)unlinkat(place.directory, place.name, 0);
}

static bool create(struct call *call, const char *path, int flags, mode_t mode, long *result)
{
    if (caller_adopt_umask(call) < 0)
        return false;
    AUTO_CLOSE const int fd = open_plainly(AT_FDCWD, path, flags, mode & ALLPERMS);
    if (fd < 0)
        return (*result = fd) == -EEXIST || fd == -ENOENT;
    *result = call_return_fd(call, fd, flags & O_CLOEXEC);
    if (fstat(fd, &newest_file) < 0) /* while the caller goes on */
        newest_file = (struct stat){0};
    if (*result == -EMFILE)
        remove_newest_file(call, path);
    return true;
}

static bool open_for_reading(struct call *call, const char *path, int flags, long *result)
{
    if (!is_ordinary_or_missing(path))
        return false;
    /* It may be leased, or have become a FIFO. */
    AUTO_CLOSE const int fd = open_plainly(AT_FDCWD, path, flags | O_NONBLOCK | O_NOCTTY, 0);
    if (fd < 0)
        return (*result = fd) == -ENOENT;
    if (!(flags & O_NONBLOCK) && fcntl(fd, F_SETFL, flags) < 0)
        return false;
    *result = call_return_fd(call, fd, flags & O_CLOEXEC);
    return true;
}

bool shortcut_open(struct call *call, int directory, const char *name, int flags, mode_t mode,
                   long *result)
{
    char path[PATH_MAX];
    if ((flags & O_CREAT) && (flags & O_EXCL))
        return is_plainly_allowed(call, directory, name, POLICY_WRITE, path) &&
               create(call, path, flags, mode, result);
    return !(flags & (ACCESS_BITS | O_CREAT | O_TRUNC)) &&
           is_plainly_allowed(call, directory, name, POLICY_READ, path) &&
           open_for_reading(call, path, flags, result);
}

static int open_parent(char *path)
{
    path_to_parent(path);
    return open_plainly(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
}

bool shortcut_unlink(struct call *call, int directory, const char *name, long *result)
{
    char path[PATH_MAX];
    if (!is_plainly_allowed(call, directory, name, POLICY_WRITE, path))
        return false;
    AUTO_CLOSE const int parent = open_parent(path);
    if (parent < 0)
        return false;
    *result = OR_ERRNO(unlinkat(parent, path_name(name), 0));
    return true;
}

static bool is_sibling(const char *name, const char *other)
{
    const char *last = path_name(other);
    const size_t length = (size_t)(last - other);
    return *last && *last != '.' && path_name(name) - name == last - other &&
           memcmp(name, other, length) == 0;
}

/* Only a trapped call could make the file a symlink before it is linked, and those wait for us;
 * unless the floor grants the directory, and then the caller can make any symlink there itself. */
bool shortcut_link(struct call *call, int directory, const char *from, const char *to, long *result)
{
    char path[PATH_MAX];
    if (!is_sibling(from, to) || !is_plainly_allowed(call, directory, from, POLICY_WRITE, path))
        return false;
    AUTO_CLOSE const int parent = open_parent(path);
    struct stat status;
    if (parent < 0 || path_append(path, sizeof(path), path_name(to)) < 0 ||
        !decide_path(call->session->image, POLICY_WRITE, path).allowed ||
        fstatat(parent, path_name(from), &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(status.st_mode))
        return false;
    *result = OR_ERRNO(linkat(parent, path_name(from), parent, path_name(to), 0));
    return true;
}

/* No move or link changes a file's protection, so it is as writable as when it was made. The number
 * of a removed file can pass to a protected one, but the sandbox cannot open that for writing. */
int shortcut_take_new_file(struct call *call, int fd)
{
    if (newest_file.st_ino == 0 || fd < 0 || (call->session->facts & WHEN_RECORDING))
        return -ENOENT;
    AUTO_CLOSE int ours = call_take_fd(call, fd);
    struct stat status;
    if (ours < 0 || fstat(ours, &status) < 0 || !is_same_inode(&status, &newest_file))
        return -ENOENT;
    const int access = fcntl(ours, F_GETFL) & (ACCESS_BITS | O_PATH);
    return access == O_WRONLY || access == O_RDWR ? TAKE_FD(ours) : -ENOENT;
}
