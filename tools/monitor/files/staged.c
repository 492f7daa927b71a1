#include "tools/monitor/files/staged.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <uthash.h>

#include "policy/base/linux/kernel.h"
#include "policy/base/path.h"
#include "tools/monitor/caller.h"
#include "tools/monitor/files/content.h"
#include "tools/monitor/files/permit.h"
#include "tools/monitor/files/repositories.h"
#include "tools/monitor/traps.h"

/* The last numbers under the usual limit, which programs seldom reach by themselves. */
#define FIRST_RESERVED_FD 1020
#define RESERVED_FDS 4
#define MAX_OPEN_FILES 16
#define MAX_ORIGINAL_BYTES ((size_t)16 << 20)
#define MAX_PIECES 64

static bool (*const judges[JUDGE_COUNT])(const struct content_change *, struct text *) = {
    [JUDGE_GIT_CONFIG] = judge_git_config,       [JUDGE_GIT_POINTER] = judge_git_pointer,
    [JUDGE_GIT_COMMONDIR] = judge_git_commondir, [JUDGE_CRUSH_SETTINGS] = judge_crush_settings,
    [JUDGE_CLAUDE_STATE] = judge_claude_state,
};

struct original {
    char *path;
    struct bytes content;
    UT_hash_handle hh;
};

struct open_file {
    bool in_use;
    bool created;
    bool emptied; /* so the caller believes: truncation waits for a good write */
    int fd;       /* ours, open for writing */
    int kept;     /* a copy of the caller's, only where it cannot be borrowed: it prolongs locks */
    int number;   /* the caller's */
    int access;   /* as the caller asked for it */
    struct stat status;
    struct bytes before; /* as it was when opened */
};

static struct original *originals;
static size_t original_bytes;
static struct open_file open_files[MAX_OPEN_FILES];
static size_t open_count;

bool is_judged_by_content(struct verdict verdict)
{
    return judges[verdict.judge] != NULL;
}

static struct bytes copy_of(struct bytes bytes)
{
    char *data = must_allocate(bytes.length + 1);
    return (struct bytes){memcpy(data, bytes.data ? bytes.data : "", bytes.length), bytes.length};
}

/* Past the limit a file's present content stands in, which only makes the judges stricter. */
static struct bytes original_of(const char *path, struct bytes current)
{
    struct original *original = NULL;
    HASH_FIND_STR(originals, path, original);
    if (original || original_bytes > MAX_ORIGINAL_BYTES)
        return original ? original->content : current;
    original = must_allocate(sizeof(*original));
    original->path = must_copy(path);
    original->content = copy_of(current);
    original_bytes += sizeof(*original) + strlen(path) + current.length;
    HASH_ADD_KEYPTR(hh, originals, original->path, (unsigned)strlen(path), original);
    return original->content;
}

static long judge(struct call *call, const struct place *place, struct verdict verdict,
                  struct bytes current, struct bytes proposed)
{
    const struct content_change change = {call->session->image, place->path,
                                          original_of(place->path, current), current, proposed};
    char reason[EXPLANATION_SIZE / 4];
    struct text reason_text = TEXT_IN(reason);
    verdict.allowed = judges[verdict.judge](&change, &reason_text);
    return conclude(call, place, ACT_WRITE, verdict, reason);
}

static int read_content(struct place *place, struct bytes *content)
{
    if (!place->exists) {
        *content = copy_of((struct bytes){0});
        return 0;
    }
    const int result = place_open_object(place);
    if (result < 0)
        return result;
    return read_file_at(AT_FDCWD, link_to_fd(place->object).path, CONTENT_LIMIT, content);
}

static void note_creation(const struct place *place, struct verdict verdict)
{
    if (!place->exists && verdict.judge == JUDGE_GIT_CONFIG && strcmp(place->name, "config") == 0)
        repository_note_created(place->path);
}

long staged_replace(struct call *call, struct place *from, const struct place *to,
                    struct verdict verdict)
{
    CLEANUP(bytes_done) struct bytes proposed = {0};
    CLEANUP(bytes_done) struct bytes current = {0};
    if (read_content(from, &proposed) < 0 ||
        (to->exists && read_file_at(to->directory, to->name, CONTENT_LIMIT, &current) < 0))
        return conclude(call, to, ACT_WRITE, verdict, "the old or new content cannot be read");
    if (!to->exists)
        current = copy_of(current);
    long result = judge(call, to, verdict, current, proposed);
    if (result == 0)
        result = replace_file_at(to->directory, to->name, proposed.data, proposed.length,
                                 from->status.st_mode & ACCESSPERMS);
    if (result != 0)
        return result;
    note_creation(to, verdict);
    (void)unlinkat(from->directory, from->name, 0);
    return 0;
}

bool staged_accepts(const struct place *place, struct verdict verdict, int flags)
{
    if (!is_judged_by_content(verdict) || place->object >= 0 || !(flags & (O_WRONLY | O_RDWR)))
        return false;
    /* git replaces its configuration by rename; only cp and tar open it, to create it. */
    return !place->exists || (S_ISREG(place->status.st_mode) && verdict.judge != JUDGE_GIT_CONFIG);
}

static void release(struct open_file *file)
{
    if (file->in_use)
        close(file->fd);
    if (file->in_use && file->kept >= 0)
        close(file->kept);
    bytes_done(&file->before);
    *file = (struct open_file){0};
}

/* Tells apart descriptors for one file. F_SETSIG stores it with the open file, where it is idle. */
static int mark_of(const struct open_file *file)
{
    return SIGRTMIN + (int)(file - open_files);
}

long staged_open(struct call *call, struct place *place, struct verdict verdict, int flags,
                 mode_t mode)
{
    if (!(call->session->facts & WHEN_ENFORCING)) /* A trace does not get to see the content. */
        return conclude(call, place, ACT_WRITE, (struct verdict){true, verdict.rule, 0, 0}, NULL);
    CLEANUP(bytes_done) struct bytes before = {0};
    const int number =
        caller_find_free_fd(call, FIRST_RESERVED_FD, FIRST_RESERVED_FD + RESERVED_FDS - 1);
    long result = number < 0 ? number : read_content(place, &before);
    if (result < 0 || (result = caller_adopt_umask(call)) < 0 ||
        (!place->exists && (result = judge(call, place, verdict, before, before)) != 0))
        return result;

    AUTO_CLOSE int fd = open_plainly(place->directory, place->name,
                                     O_WRONLY | (place->exists ? 0 : O_CREAT | O_EXCL),
                                     place->exists ? 0 : mode & ACCESSPERMS);
    if (fd < 0)
        return fd;
    note_creation(place, verdict);
    AUTO_CLOSE int readable =
        OR_ERRNO(open(link_to_fd(fd).path, O_RDONLY | O_CLOEXEC | (flags & O_APPEND)));
    if (readable < 0)
        return readable;
    struct open_file *file = &open_files[open_count % MAX_OPEN_FILES];
    if ((result = OR_ERRNO(fcntl(readable, F_SETSIG, mark_of(file)))) < 0 ||
        (result = call_install_fd(call, readable, number, flags & O_CLOEXEC)) < 0)
        return result;

    open_count++;
    release(file);
    *file = (struct open_file){
        .in_use = true,
        .created = !place->exists,
        .emptied = flags & O_TRUNC,
        .fd = TAKE_FD(fd),
        .kept = call->session->facts & WHEN_NO_GETFD ? TAKE_FD(readable) : -1,
        .number = number,
        .access = flags & O_ACCMODE,
    };
    file->before = TAKE(before, (struct bytes){0});
    return fstat(file->fd, &file->status) < 0 ? -errno : number;
}

/* A copy of the call's descriptor if it stands for `file`, or else a negative number. */
static int borrow(const struct call *call, const struct open_file *file, const struct stat *status)
{
    if (!file->in_use || file->number != (int)call->args[0] ||
        !is_same_inode(&file->status, status))
        return -EBADF;
    AUTO_CLOSE int fd = file->kept >= 0 ? OR_ERRNO(fcntl(file->kept, F_DUPFD_CLOEXEC, 0))
                                        : call_take_fd(call, file->number);
    return fd >= 0 && fcntl(fd, F_GETSIG) == mark_of(file) ? TAKE_FD(fd) : -EBADF;
}

/* The newest open file that the call's descriptor stands for, if it is one of ours. `theirs` is
 * then a copy of that descriptor, which holds the position and the status flags. */
static struct open_file *find_open_file(struct call *call, struct place *place, int *theirs)
{
    if (open_count == 0 || place_find(call, (int)call->args[0], "", PLACE_EMPTY, place) < 0)
        return NULL;
    for (size_t age = 1; age <= MAX_OPEN_FILES; age++) {
        struct open_file *file = &open_files[(open_count - age) % MAX_OPEN_FILES];
        *theirs = borrow(call, file, &place->status);
        if (*theirs >= 0)
            return file;
    }
    return NULL;
}

/* An empty file that we made for a write that is then refused would be litter, and confuse git. */
static long withdraw(struct open_file *file, const struct place *place, long result)
{
    char name[NAME_MAX + 1];
    AUTO_FREE char *parent = must_copy(place->path);
    (void)snprintf(name, sizeof(name), "%s", path_name(parent));
    path_to_parent(parent);
    AUTO_CLOSE const int directory = open_plainly(AT_FDCWD, parent, O_PATH, 0);
    if (file->created && place->status.st_size == 0 && place->status.st_nlink > 0)
        (void)unlinkat(directory, name, 0);
    release(file);
    return result;
}

/* Copies the call's data into `proposed` at `offset`. Returns how much there was. */
static long gather(const struct call *call, struct bytes *proposed, size_t offset)
{
    uint64_t pieces[MAX_PIECES][2] = {{call->args[1], call->args[2]}};
    const uint64_t count = call->number == SYS_writev ? call->args[2] : 1;
    if (count > MAX_PIECES || offset > proposed->length)
        return -EINVAL;
    if (call->number == SYS_writev &&
        call_read(call, call->args[1], pieces, count * sizeof(pieces[0])) < 0)
        return -EFAULT;
    size_t end = offset;
    for (size_t i = 0; i < count; end += pieces[i++][1]) {
        if (pieces[i][1] > CONTENT_LIMIT - end)
            return -EFBIG;
        if (end + pieces[i][1] > proposed->length) {
            proposed->length = end + pieces[i][1];
            proposed->data = must_resize(proposed->data, proposed->length + 1, 1);
            proposed->data[proposed->length] = '\0';
        }
        if (call_read(call, pieces[i][0], proposed->data + end, pieces[i][1]) < 0)
            return -EFAULT;
    }
    return (long)(end - offset);
}

static size_t write_offset(const struct call *call, int theirs, size_t length, bool emptied)
{
    if (fcntl(theirs, F_GETFL) & O_APPEND)
        return length;
    if (call->number == SYS_pwrite64)
        return call->args[3];
    /* While truncation waits, reads and seeks have gone by the old content. */
    return emptied ? 0 : (size_t)lseek(theirs, 0, SEEK_CUR);
}

static long handle_write(struct call *call)
{
    AUTO_PLACE struct place place = PLACE_NONE;
    AUTO_CLOSE int theirs = -1;
    struct open_file *file = find_open_file(call, &place, &theirs);
    if (!file)
        return CALL_CONTINUE; /* the program's own, or else read-only */
    CLEANUP(bytes_done) struct bytes proposed = {0};
    long result = 0;
    if (file->emptied)
        proposed = copy_of(proposed);
    else if ((result = read_content(&place, &proposed)) < 0)
        return result;
    const size_t offset = write_offset(call, theirs, proposed.length, file->emptied);
    const long count = gather(call, &proposed, offset);
    if (count < 0)
        return count;
    /* By where the file is now: it may have been moved since it was opened. */
    const struct verdict verdict = decide_path(call->session->image, POLICY_WRITE, place.path);
    result = is_judged_by_content(verdict) ? judge(call, &place, verdict, file->before, proposed)
                                           : conclude(call, &place, ACT_WRITE, verdict, NULL);
    if (result != 0)
        return withdraw(file, &place, result);
    /* Emptied first, so that no mixture of old and new is ever there to be read. */
    if (ftruncate(file->fd, 0) < 0 || lseek(file->fd, 0, SEEK_SET) < 0)
        return -errno;
    if ((result = write_all(file->fd, proposed.data, proposed.length)) < 0)
        return result;
    file->emptied = false;
    if (call->number != SYS_pwrite64)
        (void)lseek(theirs, (off_t)offset + count, SEEK_SET);
    return count;
}

/* Under another number, writes would fail without a reason. This is a shell's redirection. */
static long handle_duplicate(struct call *call)
{
    AUTO_PLACE struct place place = PLACE_NONE;
    AUTO_CLOSE int theirs = -1;
    struct open_file *file = find_open_file(call, &place, &theirs);
    if (!file)
        return CALL_CONTINUE;
    const struct verdict verdict = decide_path(call->session->image, POLICY_WRITE, place.path);
    conclude(call, &place, ACT_WRITE, verdict,
             "its content is checked, which a redirection evades");
    return withdraw(file, &place, -EACCES);
}

/* fdopen() refuses to make a stream for writing over a descriptor that says it is read-only. */
static long handle_get_flags(struct call *call)
{
    AUTO_PLACE struct place place = PLACE_NONE;
    AUTO_CLOSE int theirs = -1;
    const struct open_file *file = find_open_file(call, &place, &theirs);
    return file ? fcntl(theirs, F_GETFL) | file->access : CALL_CONTINUE;
}

#define ON_RESERVED(call, function, ...)                                                           \
    {                                                                                              \
        SYSCALL(call), .handler = (function), .when = WHEN_ENFORCING,                              \
                       .tests = {ARG_MASKED_IS(0, -RESERVED_FDS, FIRST_RESERVED_FD), __VA_ARGS__}, \
    }

static const struct trap rows[] = {
    ON_RESERVED(write, handle_write),
    ON_RESERVED(writev, handle_write),
    ON_RESERVED(pwrite64, handle_write),
    ON_RESERVED(dup3, handle_duplicate),
    ON_RESERVED(fcntl, handle_get_flags, ARG_IS(1, F_GETFL)),
#ifdef SYS_dup2
    ON_RESERVED(dup2, handle_duplicate),
#endif
};

const struct trap_table staged_traps = {rows, ARRAY_LENGTH(rows)};
