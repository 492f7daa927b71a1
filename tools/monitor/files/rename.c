/* A name may move only if nothing at or under it changes its protection. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "policy/base/linux/kernel.h"
#include "policy/base/path.h"
#include "tools/monitor/files/content.h"
#include "tools/monitor/files/names.h"
#include "tools/monitor/files/permit.h"
#include "tools/monitor/files/staged.h"
#include "tools/monitor/proc.h"
#include "tools/record/message.h"

#ifndef RENAME_EXCHANGE
#define RENAME_NOREPLACE (1u << 0)
#define RENAME_EXCHANGE (1u << 1)
#endif
#define MAX_DEPTH 512

/* One entry of a moving tree, under its old and new names. On a refusal they name the obstacle. */
struct move {
    const struct session *session;
    char from[PATH_MAX];
    char to[PATH_MAX];
    struct verdict obstacle;
    bool enters; /* The obstacle is at the new name. */
    char reason[EXPLANATION_SIZE / 4];
};

static int refuse(struct move *move, struct verdict verdict, bool enters, const char *reason)
{
    move->obstacle = (struct verdict){.rule = verdict.rule};
    move->enters = enters;
    (void)snprintf(move->reason, sizeof(move->reason), "%s", reason);
    return -EACCES;
}

/* A relative path in one of git's files means something else in its new place. */
static bool (*const moved_judges[JUDGE_COUNT])(const struct content_change *, struct text *) = {
    [JUDGE_GIT_CONFIG] = judge_git_moved_config,
    [JUDGE_GIT_POINTER] = judge_git_pointer,
    [JUDGE_GIT_COMMONDIR] = judge_git_commondir,
};

static int check_moved_content(struct move *move, struct verdict verdict, int directory,
                               const char *name)
{
    CLEANUP(bytes_done) struct bytes content = {0};
    if (read_file_at(directory, name, CONTENT_LIMIT, &content) < 0)
        return refuse(move, verdict, true, "it cannot be read");
    const struct content_change change = {move->session->image, move->to, content, content,
                                          content};
    char reason[sizeof(move->reason)];
    struct text reason_text = TEXT_IN(reason);
    const bool harmless = moved_judges[verdict.judge](&change, &reason_text);
    return harmless ? 0 : refuse(move, verdict, true, reason);
}

static bool same_read_protection(const struct move *move)
{
    const struct verdict from = decide_path(move->session->image, POLICY_READ, move->from);
    return from.allowed == decide_path(move->session->image, POLICY_READ, move->to).allowed;
}

static bool is_floor_root(const struct policy_image *image, const char *path)
{
    AUTO_FREE char *parent = must_copy(path);
    path_to_parent(parent);
    return floor_grants_write(image, path) && !floor_grants_write(image, parent);
}

/* `directory` and `name` say where the entry is now. */
static int check_entry(struct move *move, mode_t type, int directory, const char *name)
{
    const struct policy_image *image = move->session->image;
    /* Landlock's rule would travel with it. mv copies instead. */
    if (!S_ISREG(type) && is_floor_root(move->session->first_image, move->from))
        return -EXDEV;
    const struct verdict from = decide_path(image, POLICY_WRITE, move->from);
    const struct verdict to = decide_path(image, POLICY_WRITE, move->to);
    if (!from.allowed && !from.judge)
        return from.rule == to.rule && same_read_protection(move)
                   ? 0
                   : refuse(move, from, false, "the move would take it out of protection");
    if (!from.allowed && !judge_allows(move->from, type, from, ACT_REMOVE))
        return refuse(move, from, false, "it was there before this run, so it stays in place");

    const struct verdict as_link = S_ISLNK(type) ? decide_symlink(image, move->to) : to;
    if (S_ISLNK(type) && !as_link.allowed &&
        (git_pointer_passes_through(move->to) ||
         as_link.rule != find_rule_through(image, move->from)))
        return refuse(move, as_link, true, "a symlink there would redirect a protected path");
    if (to.allowed ||
        judge_allows(move->to, type, to, S_ISDIR(type) ? ACT_MAKE_DIRECTORY : ACT_MAKE_OTHER))
        return 0;
    /* Only content that has been judged may keep that standing. Under a judged rule there are also
     * files that anything may be written to, such as those in a directory named `config`. */
    if (!to.judge || to.judge != from.judge || judge_allows(move->from, type, from, ACT_WRITE))
        return refuse(move, to, true, "the move would put it there");
    return moved_judges[to.judge] ? check_moved_content(move, to, directory, name) : 0;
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
        return -ENAMETOOLONG;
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
    AUTO_CLOSE int fd =
        depth > MAX_DEPTH ? -ELOOP : open_plainly(parent, name, O_RDONLY | O_DIRECTORY, 0);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return refuse(move, (struct verdict){0}, false,
                      "it cannot be listed, so it might hold protected files");
    fd = -1;
    int result = 0;
    for (const struct dirent *entry; result == 0 && (errno = 0, entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            result = check_child(move, listing, entry, depth);
    }
    if (result == 0)
        result = -errno;
    closedir(listing);
    return result;
}

/* Checks the move of what was at `from` to `to`, looking at it where it is `now`. */
static long check_move(struct call *call, const struct place *from, const struct place *to,
                       const struct place *now)
{
    struct move move = {.session = call->session};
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
    struct place obstacle = {.directory = -1, .object = -1, .exists = !move.enters};
    memcpy(obstacle.path, move.enters ? move.to : move.from, sizeof(obstacle.path));
    return conclude(call, &obstacle, move.enters ? ACT_WRITE : ACT_REMOVE, move.obstacle,
                    move.reason);
}

static long check_moves(struct call *call, const struct place *from, const struct place *to,
                        unsigned flags, bool done)
{
    const long result = check_move(call, from, to, done ? to : from);
    return result == 0 && (flags & RENAME_EXCHANGE) ? check_move(call, to, from, done ? from : to)
                                                    : result;
}

static int rename_places(struct place *from, struct place *to, unsigned flags)
{
    return (int)OR_ERRNO(syscall(SYS_renameat2, from->directory, place_entry(from), to->directory,
                                 place_entry(to), flags));
}

static long rename_checked(struct call *call, struct place *from, struct place *to, unsigned flags)
{
    const struct policy_image *floor = call->session->first_image;
    const bool from_floor = floor_grants_write(floor, from->path);
    const bool to_floor = floor_grants_write(floor, to->path);
    if (from_floor && to_floor && !is_floor_root(floor, from->path) &&
        !is_floor_root(floor, to->path))
        return rename_places(from, to, flags); /* The floor's trees have no holes. */
    long result = check_moves(call, from, to, flags, false);
    if (result != 0 || (result = rename_places(from, to, flags)) < 0)
        return result;
    if (!from_floor && !(to_floor && (flags & RENAME_EXCHANGE)))
        return 0;

    /* Where it came from, tagged calls can change it without the helper. Here they cannot. */
    result = check_moves(call, from, to, flags, true);
    if (result != 0 && rename_places(to, from, flags & RENAME_EXCHANGE) < 0) {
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
    long result = place_read(call, from_at.directory, from_at.name, PLACE_ENTRY, &from);
    if (result < 0 ||
        (result = place_read(call, to_at.directory, to_at.name, PLACE_ENTRY, &to)) < 0 ||
        (result = check_plain_errors(&from, &to, flags)) < 0)
        return result;
    if (permit(call, &from, ACT_REMOVE) == -EACCES)
        return -EACCES;
    if (strcmp(from.path, to.path) == 0 && S_ISREG(from.status.st_mode) && !from.has_slash &&
        !to.has_slash)
        return 0; /* Replacing it with a judged copy and removing the source would lose it. */

    const enum action arrival = S_ISDIR(from.status.st_mode) ? ACT_MAKE_DIRECTORY : ACT_MAKE_OTHER;
    const struct verdict verdict = decide_action(call, &to, arrival);
    if (!verdict.allowed && is_judged_by_content(verdict) && S_ISREG(from.status.st_mode) &&
        !(flags & RENAME_EXCHANGE) && !from.has_slash && !to.has_slash &&
        (!to.exists || S_ISREG(to.status.st_mode)))
        return staged_replace(call, &from, &to, verdict);
    result = conclude(call, &to, arrival, verdict, NULL);
    return result != 0 ? result : rename_checked(call, &from, &to, flags);
}
