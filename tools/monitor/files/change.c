#include "tools/monitor/files/change.h"

#include <stdio.h>
#include <sys/xattr.h>
#include <time.h>

#include "policy/base/file.h"
#include "policy/base/linux/kernel.h"
#include "policy/match/authorize.h"
#include "tools/monitor/caller.h"

/* At every moment the name leads to the old file or to the whole of the new one. */
static int replace(const struct change *change)
{
    const struct place *place = change->place;
    char name[64];
    (void)snprintf(name, sizeof(name), JUDGED_COPY_PREFIX "%ld-%ld", syscall(SYS_gettid),
                   (long)time(NULL));
    AUTO_CLOSE const int copy =
        open_plainly(place->directory, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (copy < 0)
        return copy;
    const int result = copy_contents((int)change->numbers[0], copy, SIZE_MAX) ?: OR_ERRNO(fchmod(copy, change->mode)) ?: OR_ERRNO(futimens(copy, change->data)) ?: OR_ERRNO(renameat(place->directory, name, place->directory, place->name));
    if (result < 0)
        (void)unlinkat(place->directory, name, 0);
    return result;
}

static int link_to(const struct place *source, const struct place *place)
{
    return source->object < 0
               ? linkat(source->directory, source->name, place->directory, place->name, 0)
               : linkat(AT_FDCWD, link_to_fd(source->object).path, place->directory, place->name,
                        AT_SYMLINK_FOLLOW);
}

static int change_mode(int object, mode_t mode)
{
    return fchmod(object, mode) < 0 ? (errno == EBADF ? chmod(link_to_fd(object).path, mode) : -1)
                                    : 0;
}

static int perform(const struct change *change, mode_t mode)
{
    struct place *place = change->place;
    const uint64_t *numbers = change->numbers;
    const int object = place->object;
    switch (change->kind) {
    case CHANGE_OPEN:
        return place_open(place, change->flags, mode);
    case CHANGE_DIRECTORY:
        return OR_ERRNO(mkdirat(place->directory, place->name, mode));
    case CHANGE_NODE:
        return OR_ERRNO(mknodat(place->directory, place->name, mode, (unsigned)numbers[0]));
    case CHANGE_SYMLINK:
        return OR_ERRNO(symlinkat(change->text, place->directory, place->name));
    case CHANGE_LINK:
        return OR_ERRNO(link_to(change->source, place));
    case CHANGE_REMOVE:
        return OR_ERRNO(unlinkat(place->directory, place_entry(place), change->flags));
    case CHANGE_RENAME:
        return (int)OR_ERRNO(syscall(SYS_renameat2, change->source->directory,
                                     place_entry(change->source), place->directory,
                                     place_entry(place), change->flags));
    case CHANGE_REPLACE:
        return replace(change);
    case CHANGE_MODE:
        return OR_ERRNO(change_mode(object, mode));
    case CHANGE_OWNER:
        return OR_ERRNO(fchownat(object, "", (uid_t)numbers[0], (gid_t)numbers[1], AT_EMPTY_PATH));
    case CHANGE_TIMES:
        return OR_ERRNO(utimensat(object, "", change->data, AT_EMPTY_PATH));
    case CHANGE_SET_XATTR:
        return OR_ERRNO(setxattr(link_to_fd(object).path, change->text, change->data, numbers[0],
                                 change->flags));
    case CHANGE_REMOVE_XATTR:
        return OR_ERRNO(removexattr(link_to_fd(object).path, change->text));
    case CHANGE_LENGTH:
        return OR_ERRNO(truncate(link_to_fd(object).path, (off_t)numbers[0]));
    }
    return -EINVAL;
}

int change_files(struct call *call, const struct change *change)
{
    const bool has_umask = change->kind <= CHANGE_NODE && (change->mode & ACCESSPERMS);
    const int masked = has_umask ? caller_adopt_umask(call) : 0;
    return masked < 0 ? masked : perform(change, change->mode & ~(mode_t)masked);
}
