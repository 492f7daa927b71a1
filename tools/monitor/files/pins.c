#include "tools/monitor/files/pins.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"
#include "policy/base/memory.h"
#include "policy/base/path.h"

/* A record is 'R' for a remote or else 'P', the target, a NUL, the holder and a NUL. */
#define FILE_LIMIT ((size_t)64 << 20)
#define TIDY_EVERY 65536 /* bytes */
#define FOR_EACH_PIN(pin, bytes)                                           \
    for (const char *(pin) = (bytes)->data; (pin) && is_whole(pin, bytes); \
         (pin) = strchr(holder_of(pin), '\0') + 1)

static const char *directory;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct bytes stored;
static struct bytes ours;
static struct stat stored_status;
static _Atomic bool is_read;

static const char *holder_of(const char *pin)
{
    return strchr(pin, '\0') + 1;
}

static bool is_whole(const char *pin, const struct bytes *bytes)
{
    const char *end = bytes->data + bytes->length;
    return pin < end && *pin && holder_of(pin) < end;
}

void pins_keep_in(const char *state)
{
    directory = state;
}

static void read_if_changed(void)
{
    AUTO_FREE char *path = must_format("%s/pins", directory ?: "/dev/null");
    struct stat status = {0};
    (void)stat(path, &status);
    pthread_mutex_lock(&lock);
    const bool is_same = status.st_size == stored_status.st_size &&
                         status.st_mtim.tv_nsec == stored_status.st_mtim.tv_nsec;
    pthread_mutex_unlock(&lock);
    CLEANUP(bytes_done) struct bytes content = {0};
    if (!is_same && read_file_at(AT_FDCWD, path, FILE_LIMIT, &content) == 0) {
        pthread_mutex_lock(&lock);
        content = TAKE(stored, content);
        stored_status = status;
        pthread_mutex_unlock(&lock);
    }
    is_read = true;
}

static void append(struct bytes *bytes, const char *pin)
{
    const size_t size = (size_t)(strchr(holder_of(pin), '\0') + 1 - pin);
    bytes->data = must_resize(bytes->data, bytes->length + size + 1, 1);
    memcpy(bytes->data + bytes->length, pin, size);
    bytes->data[bytes->length += size] = '\0';
}

/* The newest are kept regardless: their holders may be about to be saved. */
static int tidy(int parent)
{
    CLEANUP(bytes_done) struct bytes all = {0};
    CLEANUP(bytes_done) struct bytes live = {0};
    const int result = read_file_at(parent, "pins", FILE_LIMIT, &all);
    FOR_EACH_PIN(pin, &all)
    {
        if (all.data + all.length - pin < TIDY_EVERY / 4 || !is_free_name(holder_of(pin)))
            append(&live, pin);
    }
    return result ?: replace_file_at(parent, "pins", live.data, live.length, 0600);
}

static int store(const struct bytes *record)
{
    const int made = directory ? make_directories(directory) : -ENOENT;
    AUTO_CLOSE const int parent = made ?: OR_ERRNO(open(directory, O_RDONLY | O_CLOEXEC));
    if (parent < 0 || flock(parent, LOCK_EX) < 0)
        return parent < 0 ? parent : -errno;
    AUTO_CLOSE const int file =
        OR_ERRNO(openat(parent, "pins", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
    const size_t size = file < 0 ? 0 : (size_t)lseek(file, 0, SEEK_END);
    if (file < 0 || size > FILE_LIMIT / 2)
        return file < 0 ? file : tidy(parent) ?: -EFBIG;
    const int result = write_all(file, record->data, record->length);
    if (result < 0)
        (void)!ftruncate(file, (off_t)size);
    return result ?: size % TIDY_EVERY + record->length >= TIDY_EVERY ? tidy(parent) : 0;
}

int pins_add(const char *holder, const char *target, bool is_remote)
{
    AUTO_FREE char *pin = must_format("%c%s%c%s", is_remote ? 'R' : 'P', target, '\0', holder);
    const struct bytes record = {pin, strlen(target) + strlen(holder) + 3};
    pthread_mutex_lock(&lock);
    const bool is_known = ours.data && memmem(ours.data, ours.length, pin, record.length);
    const bool is_full = ours.length > FILE_LIMIT / 16;
    if (!is_known && !is_full)
        append(&ours, pin);
    pthread_mutex_unlock(&lock);
    return is_full ? -ENOSPC : store(&record);
}

static bool is_pinned(const char *path, bool as_remote)
{
    CLEANUP(strings_done) struct strings holders = {0};
    pthread_mutex_lock(&lock);
    const struct bytes *const lists[] = {&stored, &ours};
    for (size_t i = 0; i < 2; i++) {
        FOR_EACH_PIN(pin, lists[i])
        {
            if (as_remote ? *pin == 'R' && !strcmp(pin + 1, path) : path_is_within(pin + 1, path))
                strings_add(&holders, holder_of(pin));
        }
    }
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < holders.count; i++) {
        if (!is_free_name(holders.items[i]))
            return true;
    }
    return false;
}

bool pins_pass_through(const char *path)
{
    read_if_changed();
    return is_pinned(path, false);
}

bool pins_name_remote(const char *path)
{
    if (!is_read)
        read_if_changed();
    return is_pinned(path, true);
}
