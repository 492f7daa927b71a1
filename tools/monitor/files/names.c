#include "tools/monitor/files/names.h"

#include <string.h>

#include "policy/base/path.h"
#include "tools/monitor/caller.h"
#include "tools/monitor/files/git_pointer.h"
#include "tools/monitor/files/permit.h"
#include "tools/monitor/files/repositories.h"
#include "tools/monitor/files/shortcuts.h"

/* A name that is taken is no denial: `mkdir -p` tries every ancestor. */
static int check_free(const struct place *place, bool for_directory)
{
    if (place->exists)
        return -EEXIST;
    return place->has_slash && !for_directory ? -ENOENT : 0;
}

static int find_free_name(struct call *call, struct name_at at, bool for_directory,
                          struct place *place)
{
    return place_read(call, at.directory, at.name, PLACE_ENTRY, place)
               ?: check_free(place, for_directory);
}

static long prepare_to_make(struct call *call, struct name_at at, enum action action,
                            struct place *place)
{
    long result = find_free_name(call, at, action == ACT_MAKE_DIRECTORY, place);
    if (result == 0)
        result = permit(call, place, action);
    return result != 0 ? result : caller_adopt_umask(call);
}

long files_make_directory(struct call *call, struct name_at at, mode_t mode)
{
    AUTO_PLACE struct place place = PLACE_NONE;
    const long result = prepare_to_make(call, at, ACT_MAKE_DIRECTORY, &place);
    return result != 0 ? result : OR_ERRNO(mkdirat(place.directory, place.name, mode));
}

long files_make_node(struct call *call, struct name_at at, mode_t mode, unsigned device)
{
    AUTO_PLACE struct place place = PLACE_NONE;
    const long result = prepare_to_make(call, at, ACT_MAKE_OTHER, &place);
    return result != 0 ? result : OR_ERRNO(mknodat(place.directory, place.name, mode, device));
}

long files_make_symlink(struct call *call, uint64_t target, struct name_at at)
{
    char text[PATH_MAX];
    AUTO_PLACE struct place place = PLACE_NONE;
    long result = call_read_string(call, target, text, sizeof(text));
    if (result == 0)
        result = *text ? find_free_name(call, at, false, &place) : -ENOENT;
    if (result == 0) {
        const bool harmless = git_is_symlink_probe(place.path, text);
        result = permit(call, &place, harmless ? ACT_MAKE_OTHER : ACT_MAKE_SYMLINK);
    }
    return result != 0 ? result : OR_ERRNO(symlinkat(text, place.directory, place.name));
}

long files_link(struct call *call, struct name_at from, struct name_at to, int flags)
{
    if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    const unsigned how =
        (flags & AT_SYMLINK_FOLLOW ? PLACE_FOLLOW : 0) | (flags & AT_EMPTY_PATH ? PLACE_EMPTY : 0);
    char old_name[PATH_MAX];
    char new_name[PATH_MAX];
    long result = call_read_string(call, from.name, old_name, sizeof(old_name));
    const int unread = call_read_string(call, to.name, new_name, sizeof(new_name));
    if (result < 0 || (!unread && from.directory == to.directory &&
                       shortcut_link(call, to.directory, old_name, new_name, &result)))
        return result;
    AUTO_PLACE struct place source = PLACE_NONE;
    AUTO_PLACE struct place name = PLACE_NONE;
    if ((result = place_find(call, from.directory, old_name, how, &source)) < 0 ||
        (result = place_open_object(&source)) < 0 || (result = unread) < 0 ||
        (result = place_find(call, to.directory, new_name, PLACE_ENTRY, &name)) < 0 ||
        (result = check_free(&name, false)) < 0)
        return result;

    /* The new name would be a way to write to the file. */
    const struct verdict verdict = decide_action(call, &source, ACT_MAKE_OTHER);
    if (!verdict.allowed && (call->session->facts & WHEN_ENFORCING)) {
        /* Told that a read-only tree is another file system, git, uv and pnpm copy instead. */
        if (!verdict.rule && decide_action(call, &source, ACT_READ).allowed)
            return -EXDEV;
        return conclude(call, &source, ACT_WRITE, verdict, "a hard link would make it writable");
    }
    result =
        permit(call, &name, S_ISLNK(source.status.st_mode) ? ACT_MAKE_SYMLINK : ACT_MAKE_OTHER);
    if (result != 0)
        return result;
    return OR_ERRNO(linkat(AT_FDCWD, link_to_fd(source.object).path, name.directory, name.name,
                           AT_SYMLINK_FOLLOW));
}

long files_remove(struct call *call, struct name_at at, int flags)
{
    if (flags & ~AT_REMOVEDIR)
        return -EINVAL;
    char name[PATH_MAX];
    long result = call_read_string(call, at.name, name, sizeof(name));
    if (result < 0 || (!flags && shortcut_unlink(call, at.directory, name, &result)))
        return result;
    AUTO_PLACE struct place place = PLACE_NONE;
    result = place_find(call, at.directory, name, PLACE_ENTRY, &place);
    if (result < 0 || !place.exists)
        return result < 0 ? result : -ENOENT;
    /* Programs try one kind of removal to learn that they need the other. */
    if (S_ISDIR(place.status.st_mode) != (flags != 0))
        return flags ? -ENOTDIR : -EISDIR;
    if (!place.is_special && (result = permit(call, &place, ACT_REMOVE)) != 0)
        return result;
    result = OR_ERRNO(unlinkat(place.directory, place_entry(&place), flags));
    if (result == 0 && strcmp(place.name, "config") == 0)
        repository_forget(place.path);
    return result;
}
