/* Modes, owners, times, extended attributes and truncation by name. Landlock covers none of these
 * but the last, so they always trap, and obey the write rules. */
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/xattr.h>

#include "policy/base/linux/kernel.h"
#include "tools/monitor/files/permit.h"
#include "tools/monitor/files/shortcuts.h"
#include "tools/monitor/traps.h"

#define MAX_XATTR_NAME 256
#define MAX_XATTR_VALUE 65536
#define MICROSECONDS 1000000

/* How a call names its file. What it does takes the arguments that follow. */
enum naming {
    BY_PATH,
    BY_LINK, /* a path whose last symlink is not followed */
    BY_FD,
    BY_AT, /* a directory descriptor and a path */
};

struct shape {
    int number;
    enum naming naming;
    int flags_argument; /* which argument holds AT_* flags, or 0 */
    long (*change)(struct call *call, const struct place *place, const uint64_t *args);
};

static long change_mode(struct call *call, const struct place *place, const uint64_t *args)
{
    (void)call;
    if (S_ISLNK(place->status.st_mode))
        return -EOPNOTSUPP;
    const int result = OR_ERRNO(fchmod(place->object, (mode_t)args[0]));
    return result == -EBADF ? OR_ERRNO(chmod(link_to_fd(place->object).path, (mode_t)args[0]))
                            : result;
}

static long change_owner(struct call *call, const struct place *place, const uint64_t *args)
{
    (void)call;
    return OR_ERRNO(fchownat(place->object, "", (uid_t)args[0], (gid_t)args[1], AT_EMPTY_PATH));
}

/* utime, utimes and utimensat differ only in their unit. */
static int read_times(const struct call *call, uint64_t address, struct timespec times[2])
{
    if (strcmp(call->name, "utimensat") == 0)
        return call_read(call, address, times, 2 * sizeof(*times));
    const bool whole_seconds = strcmp(call->name, "utime") == 0;
    int64_t fields[4] = {0};
    const int result = call_read(call, address, fields, sizeof(fields) / (whole_seconds ? 2 : 1));
    for (size_t i = 0; i < 2; i++) {
        const int64_t fraction = whole_seconds ? 0 : fields[2 * i + 1];
        if (fraction < 0 || fraction >= MICROSECONDS)
            return -EINVAL;
        times[i] = (struct timespec){fields[whole_seconds ? i : 2 * i], fraction * 1000};
    }
    return result;
}

static long change_times(struct call *call, const struct place *place, const uint64_t *args)
{
    struct timespec times[2];
    const int result = args[0] ? read_times(call, args[0], times) : 0;
    if (result < 0)
        return result;
    return OR_ERRNO(utimensat(place->object, "", args[0] ? times : NULL, AT_EMPTY_PATH));
}

static int read_xattr_name(const struct call *call, uint64_t address, char name[MAX_XATTR_NAME])
{
    const int result = call_read_string(call, address, name, MAX_XATTR_NAME);
    return result == -ENAMETOOLONG ? -ERANGE : result;
}

static long set_xattr(struct call *call, const struct place *place, const uint64_t *args)
{
    char name[MAX_XATTR_NAME];
    int result = read_xattr_name(call, args[0], name);
    if (result < 0 || args[2] > MAX_XATTR_VALUE)
        return result < 0 ? result : -E2BIG;
    AUTO_FREE void *value = must_allocate(args[2]);
    if ((result = call_read(call, args[1], value, args[2])) < 0)
        return result;
    return OR_ERRNO(setxattr(link_to_fd(place->object).path, name, value, args[2], (int)args[3]));
}

static long remove_xattr(struct call *call, const struct place *place, const uint64_t *args)
{
    char name[MAX_XATTR_NAME];
    const int result = read_xattr_name(call, args[0], name);
    return result < 0 ? result : OR_ERRNO(removexattr(link_to_fd(place->object).path, name));
}

static long change_length(struct call *call, const struct place *place, const uint64_t *args)
{
    const off_t length = (off_t)args[0];
    struct rlimit limit;
    if (S_ISREG(place->status.st_mode) && length > place->status.st_size &&
        prlimit(call->tid, RLIMIT_FSIZE, NULL, &limit) == 0 && (rlim_t)length > limit.rlim_cur)
        return -EFBIG; /* The caller's own limit still binds it. */
    return OR_ERRNO(truncate(link_to_fd(place->object).path, length));
}

/* clang-format off */
#define MODERN_CALLS(X) \
    X(fchmod, BY_FD, 0, change_mode) \
    X(fchmodat, BY_AT, 0, change_mode) \
    X(fchmodat2, BY_AT, 3, change_mode) \
    X(fchown, BY_FD, 0, change_owner) \
    X(fchownat, BY_AT, 4, change_owner) \
    X(utimensat, BY_AT, 3, change_times) \
    X(setxattr, BY_PATH, 0, set_xattr) \
    X(lsetxattr, BY_LINK, 0, set_xattr) \
    X(fsetxattr, BY_FD, 0, set_xattr) \
    X(removexattr, BY_PATH, 0, remove_xattr) \
    X(lremovexattr, BY_LINK, 0, remove_xattr) \
    X(fremovexattr, BY_FD, 0, remove_xattr) \
    X(truncate, BY_PATH, 0, change_length)
#ifdef SYS_chmod
#define ALL_CALLS(X) MODERN_CALLS(X) \
    X(chmod, BY_PATH, 0, change_mode) \
    X(chown, BY_PATH, 0, change_owner) \
    X(lchown, BY_LINK, 0, change_owner) \
    X(utime, BY_PATH, 0, change_times) \
    X(utimes, BY_PATH, 0, change_times) \
    X(futimesat, BY_AT, 0, change_times)
#else
#define ALL_CALLS(X) MODERN_CALLS(X)
#endif
#define AS_SHAPE(call, naming, flags, change) {SYS_##call, naming, flags, change},
#define AS_TRAP(call, naming, flags, change) {SYSCALL(call), .handler = handle_attributes},
/* clang-format on */

static const struct shape shapes[] = {ALL_CALLS(AS_SHAPE)};

static bool names_descriptor(const struct call *call, const struct shape *shape)
{
    const bool is_futimens = shape->naming == BY_AT && shape->change == change_times &&
                             !call->args[1] && (int)call->args[0] != AT_FDCWD;
    return shape->naming == BY_FD || is_futimens;
}

static int flags_of(const struct call *call, const struct shape *shape)
{
    return shape->flags_argument ? (int)call->args[shape->flags_argument] : 0;
}

static int find_file(struct call *call, const struct shape *shape, struct place *place)
{
    const int flags = flags_of(call, shape);
    const int fd = (int)call->args[0];
    if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    if (names_descriptor(call, shape))
        return flags ? -EINVAL : place_of_descriptor(call, fd, place);
    const bool follows = shape->naming != BY_LINK && !(flags & AT_SYMLINK_NOFOLLOW);
    const unsigned how = (follows ? PLACE_FOLLOW : 0) | (flags & AT_EMPTY_PATH ? PLACE_EMPTY : 0);
    const int result = shape->naming == BY_AT
                           ? place_read(call, fd, call->args[1], how, place)
                           : place_read(call, AT_FDCWD, call->args[0], how, place);
    return result < 0 ? result : place_open_object(place);
}

/* The judges let attributes be set, since git and cp need that; but not so that others can write.
 */
static enum action action_of(const struct shape *shape, const struct place *place,
                             const uint64_t *args)
{
    if (shape->change == change_length)
        return ACT_WRITE;
    const bool opens_up =
        shape->change == set_xattr ||
        (shape->change == change_mode && (args[0] & ~place->status.st_mode & S_IWOTH));
    return opens_up && place->status.st_nlink > 0 ? ACT_WRITE : ACT_SET_ATTRIBUTES;
}

/* Git touches an object that it borrows from another repository, and copies it if it cannot. That
 * is no news to anyone. */
static bool is_borrowed_git_object(struct call *call, const struct place *place)
{
    return (call->session->facts & WHEN_ENFORCING) && strstr(place->path, ".git/") &&
           strstr(place->path, "/objects/") &&
           !decide_action(call, place, ACT_SET_ATTRIBUTES).allowed;
}

static bool is_judged(struct call *call, const struct place *place)
{
    return (call->session->facts & WHEN_ENFORCING) && decide_action(call, place, ACT_WRITE).judge;
}

static long handle_attributes(struct call *call)
{
    const struct shape *shape = shapes;
    while (shape->number != call->number)
        shape++;
    const uint64_t *args = call->args + (shape->naming == BY_AT ? 2 : 1);
    AUTO_PLACE struct place place = PLACE_NONE;
    if (names_descriptor(call, shape) && !flags_of(call, shape) &&
        (place.object = shortcut_take_new_file(call, (int)call->args[0])) >= 0)
        return shape->change(call, &place, args);
    long result = find_file(call, shape, &place);
    if (result == 0 && shape->change == change_times && is_borrowed_git_object(call, &place))
        return -EACCES;
    if (result == 0 && shape->change == set_xattr && is_judged(call, &place))
        return -EOPNOTSUPP; /* cp -p and mv then use chmod in place of an ACL. */
    if (result == 0)
        result = permit(call, &place, action_of(shape, &place, args));
    return result != 0 ? result : shape->change(call, &place, args);
}

static const struct trap rows[] = {ALL_CALLS(AS_TRAP)};

const struct trap_table attribute_traps = {rows, ARRAY_LENGTH(rows)};
