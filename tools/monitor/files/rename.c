/* A name may move only if nothing at or under it changes its protection. */
#include <dirent.h>
#include <signal.h>

#include "policy/base/linux/kernel.h"
#include "policy/base/path.h"
#include "tools/monitor/files/change.h"
#include "tools/monitor/files/judged.h"
#include "tools/monitor/files/names.h"
#include "tools/monitor/files/permit.h"
#include "tools/monitor/proc.h"
#include "tools/record/message.h"

#ifndef RENAME_EXCHANGE
#define RENAME_NOREPLACE (1u << 0)
#define RENAME_EXCHANGE (1u << 1)
#endif
#define MAX_DEPTH 2048

/* One entry of a moving tree, under its old and new names. On a refusal they name the obstacle. */
struct move {
    struct call *call;
    struct verdict obstacle;
    bool enters; /* The obstacle is at the new name. */
    char reason[REASON_SIZE];
    char from[LONGEST_PATH + 1];
    char to[LONGEST_PATH + 1];
};

static int refuse(struct move *move, struct verdict verdict, bool enters, const char *reason)
{
    move->obstacle = (struct verdict){.rule = verdict.rule, .reason = verdict.reason ?: reason};
    /* Where no rule allows it, one could. */
    if (!verdict.rule && !verdict.reason)
        move->obstacle.reason = NULL;
    move->enters = enters;
    return -EACCES;
}

static int refuse_unchecked(struct move *move, const char *reason)
{
    return refuse(move, (struct verdict){.reason = reason}, false, NULL);
}

static struct verdict ask(const struct move *move, enum action action, const char *path,
                          mode_t type)
{
    return authorize(move->call->session->image,
                     &(struct access){action, path, type, NULL, has_standing});
}

static bool is_floor_root(const struct policy_image *image, const char *path)
{
    AUTO_FREE char *parent = must_copy_parent(path);
    return floor_grants_write(image, path) && !floor_grants_write(image, parent);
}

/* `directory` and `name` say where the entry is now. */
static int check_entry(struct move *move, mode_t type, int directory, const char *name)
{
    const struct policy_image *image = move->call->session->image;
    /* Landlock's rule would travel with it. mv copies instead. */
    if (!S_ISREG(type) && is_floor_root(move->call->session->first_image, move->from))
        return -EXDEV;
    const enum action arrival = S_ISDIR(type) ? ACT_MAKE_DIRECTORY : ACT_MAKE_OTHER;
    const struct verdict from = ask(move, ACT_REMOVE, move->from, type);
    const struct verdict to = ask(move, arrival, move->to, type);
    if (from.judge)
        return refuse(move, from, false, "it was there before this run, so it stays in place");
    if (!from.allowed) {
        const bool stays_protected = from.rule == to.rule && !to.allowed &&
                                     ask(move, ACT_READ, move->from, type).allowed ==
                                         ask(move, ACT_READ, move->to, type).allowed;
        return stays_protected
                   ? 0
                   : refuse(move, from, false, "the move would take it out of protection");
    }
    if (S_ISLNK(type) && to.allowed) {
        const struct verdict link = ask(move, ACT_MAKE_SYMLINK, move->to, type);
        /* One that stood in a rule's way before may go on doing so. */
        const bool is_no_worse = link.rule && link.rule == find_rule_through(image, move->from) &&
                                 !is_in_repository_store(move->to) &&
                                 !has_standing(IS_POINTED_THROUGH, move->to);
        return link.allowed || is_no_worse ? 0 : refuse(move, link, true, NULL);
    }
    if (to.allowed)
        return 0;
    /* Only content that has been judged may keep that standing. Under a judged rule there are also
     * files that anything may be written to, such as those in a directory named `config`. */
    if (!is_judged_by_content(to) || !S_ISREG(type) ||
        to.judge != ask(move, ACT_WRITE, move->from, type).judge)
        return refuse(move, to, true, "the move would put it there");
    const int result = judged_move(move->call, directory, name, move->to, to, move->reason);
    return result == -EACCES ? refuse(move, to, true, move->reason) : result;
}

static int check_tree(struct move *move, int parent, const char *name, int depth);

static int check_child(struct move *move, DIR *listing, const struct dirent *entry, int depth)
{
    struct stat status = {.st_mode = (mode_t)DTTOIF(entry->d_type)};
    if (entry->d_type == DT_UNKNOWN &&
        fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (path_append(move->from, sizeof(move->from), entry->d_name) < 0 ||
        path_append(move->to, sizeof(move->to), entry->d_name) < 0)
        return refuse_unchecked(move, "its paths are too long to check for protected files");
    int result = check_entry(move, status.st_mode, dirfd(listing), entry->d_name);
    if (result == 0 && S_ISDIR(status.st_mode))
        result = check_tree(move, dirfd(listing), entry->d_name, depth + 1);
    if (result == 0) {
        path_to_parent(move->from);
        path_to_parent(move->to);
    }
    return result;
}

static int check_tree(struct move *move, int parent, const char *name, int depth)
{
    if (depth > MAX_DEPTH)
        return refuse_unchecked(move, "it lies over 2,048 directories deep in what is moved, too "
                                      "deep to check for protected files");
    AUTO_CLOSE int fd = open_plainly(parent, name, O_RDONLY | O_DIRECTORY, 0);
    if (fd == -EACCES)
        return refuse_unchecked(move, "its mode does not let it be listed, so the move cannot be "
                                      "checked for protected files; chmod u+rx it");
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return fd < 0 ? fd : -errno;
    fd = -1;
    int result = 0;
    for (const struct dirent *entry; result == 0 && (errno = 0, entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            result = check_child(move, listing, entry, depth);
    }
    result = result ?: -errno;
    closedir(listing);
    return result;
}

/* Checks the move of what was at `from` to `to`, looking at it where it is `now`. */
static long check_move(struct call *call, const struct place *from, const struct place *to,
                       const struct place *now)
{
    struct move move; /* Its paths are too large to clear. */
    move.call = call;
    move.obstacle = (struct verdict){0};
    move.enters = false;
    memcpy(move.from, from->path, strlen(from->path) + 1);
    memcpy(move.to, to->path, strlen(to->path) + 1);
    struct stat status;
    if (fstatat(now->directory, now->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    int result = check_entry(&move, status.st_mode, now->directory, now->name);
    if (result == 0 && S_ISDIR(status.st_mode))
        result = check_tree(&move, now->directory, now->name, 0);
    if (result != -EACCES)
        return result;

    /* A repository made elsewhere can come in as a copy, whose files are then judged one by one. */
    const struct policy_image *image = call->session->image;
    if (move.enters && move.obstacle.rule && move.obstacle.rule->judge &&
        !path_is_within(from->path, image_string(image, image->project)))
        return -EXDEV;
    const struct place obstacle = {.exists = !move.enters,
                                   .path = move.enters ? move.to : move.from};
    return conclude(call, &obstacle, move.enters ? ACT_WRITE : ACT_REMOVE, move.obstacle);
}

static long check_moves(struct call *call, const struct place *from, const struct place *to,
                        unsigned flags, bool done)
{
    const long result = check_move(call, from, to, done ? to : from);
    return result == 0 && (flags & RENAME_EXCHANGE) ? check_move(call, to, from, done ? from : to)
                                                    : result;
}

static int rename_places(struct call *call, struct place *from, struct place *to, unsigned flags)
{
    return change_files(call, &(struct change){CHANGE_RENAME, to, from, .flags = (int)flags});
}

static long rename_checked(struct call *call, struct place *from, struct place *to, unsigned flags)
{
    const struct policy_image *floor = call->session->first_image;
    const bool from_floor = floor_grants_write(floor, from->path);
    const bool to_floor = floor_grants_write(floor, to->path);
    if (from_floor && to_floor && !is_floor_root(floor, from->path) &&
        !is_floor_root(floor, to->path))
        return rename_places(call, from, to, flags); /* The floor's trees have no holes. */
    long result = check_moves(call, from, to, flags, false);
    if (result != 0 || (result = rename_places(call, from, to, flags)) < 0)
        return result;
    if (!from_floor && !(to_floor && (flags & RENAME_EXCHANGE)))
        return 0;

    /* Where it came from, tagged calls can change it without the monitor. Here they cannot. */
    result = check_moves(call, from, to, flags, true);
    if (result != 0 && rename_places(call, to, from, flags & RENAME_EXCHANGE) < 0) {
        say("ending the sandbox: %s was tampered with while it was moved, and may hold protected "
            "names; remove it",
            to->path);
        signal_sandbox(0, SIGKILL);
    }
    return result;
}

static int check_plain_errors(const struct place *from, const struct place *to, unsigned flags)
{
    if (from->is_special)
        return -EBUSY;
    if (to->is_special)
        return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
    if (!from->exists || ((flags & RENAME_EXCHANGE) && !to->exists))
        return -ENOENT;
    return (flags & RENAME_NOREPLACE) && to->exists ? -EEXIST : 0;
}

long files_rename(struct call *call, struct name_at from_at, struct name_at to_at, unsigned flags)
{
    if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return -EINVAL;
    AUTO_PLACE struct place from = PLACE_NONE;
    AUTO_PLACE struct place to = PLACE_NONE;
    long result =
        place_read(call, from_at.directory, from_at.name, PLACE_ENTRY | PLACE_TREE, &from);
    if (result < 0 ||
        (result = place_read(call, to_at.directory, to_at.name, PLACE_ENTRY | PLACE_TREE, &to)) <
            0 ||
        (result = check_plain_errors(&from, &to, flags)) < 0)
        return result;
    if (permit(call, &from, ACT_REMOVE) == -EACCES)
        return -EACCES;
    if (strcmp(from.path, to.path) == 0 && S_ISREG(from.status.st_mode) && !from.has_slash &&
        !to.has_slash)
        return 0; /* Replacing it with a judged copy and removing the source would lose it. */

    const enum action arrival = S_ISDIR(from.status.st_mode) ? ACT_MAKE_DIRECTORY : ACT_MAKE_OTHER;
    const struct verdict verdict = decide_action(call, &to, arrival);
    if (is_judged_by_content(verdict) && S_ISREG(from.status.st_mode) &&
        !(flags & RENAME_EXCHANGE) && !from.has_slash && !to.has_slash &&
        (!to.exists || S_ISREG(to.status.st_mode)))
        return judged_rename(call, &from, &to, verdict);
    result = conclude(call, &to, arrival, verdict);
    return result != 0 ? result : rename_checked(call, &from, &to, flags);
}
