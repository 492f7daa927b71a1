#include "tools/report/reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/base/cleanup.h"
#include "tools/record/message.h"
#include "tools/report/parse.h"

#define CHUNK_BYTES ((size_t)256 << 10)
#define LONGEST_LINE ((size_t)16 << 20) /* Linux's 2 MiB of arguments, every byte escaped */
#define PROGRESS_STEP ((size_t)8 << 20)
#define DAMAGED_LINES_NAMED 10

struct reading {
    const char *path;
    struct digest *digest;
    struct log_line line;
    size_t line_number;
    size_t usable_lines;
    size_t damaged_lines;
    bool in_overlong_line;
    size_t size; /* 0 for a pipe */
    size_t bytes_read;
    bool progress_shown;
};

static void show_progress(struct reading *reading)
{
    if (!isatty(STDERR_FILENO))
        return;
    reading->progress_shown = true;
    if (reading->size >= reading->bytes_read)
        (void)fprintf(stderr, "\ragentguard: reading the log: %zu%%",
                      reading->bytes_read / (reading->size / 100));
    else
        (void)fprintf(stderr, "\ragentguard: reading the log: %zu MB", reading->bytes_read >> 20);
}

static void clear_progress(struct reading *reading)
{
    if (reading->progress_shown)
        (void)fprintf(stderr, "\r%48s\r", "");
    reading->progress_shown = false;
}

static void note_damage(struct reading *reading, const char *problem)
{
    if (reading->damaged_lines++ >= DAMAGED_LINES_NAMED)
        return;
    clear_progress(reading);
    say("%s:%zu: skipping line %zu: %s", reading->path, reading->line_number, reading->line_number,
        problem);
}

static int take_line(struct reading *reading, char *text, size_t length)
{
    reading->line_number++;
    text[length] = '\0';
    const bool overlong = TAKE(reading->in_overlong_line, false);
    if (!overlong && strspn(text, " \t\r") == length)
        return 0;
    const char *problem = overlong                 ? "it is longer than 16 MiB"
                          : strlen(text) != length ? "it contains a NUL byte"
                                                   : log_line_parse(text, &reading->line);
    if (problem) {
        note_damage(reading, problem);
        return 0;
    }
    if (reading->line.kind == LINE_HEADER && reading->line.version != LOG_VERSION) {
        clear_progress(reading);
        say("%s is a version %g log, and this agentguard reads version %d", reading->path,
            reading->line.version, LOG_VERSION);
        return -ENOTSUP;
    }
    reading->usable_lines++;
    digest_add_line(reading->digest, &reading->line);
    return 0;
}

/* Takes the whole lines out of `held`, whose first `searched` bytes hold no newline. */
static int take_lines(struct reading *reading, struct buffer *held, size_t searched)
{
    char *start = held->data;
    const char *limit = held->data + held->length;
    for (char *end = start + searched; (end = memchr(end, '\n', (size_t)(limit - end)));
         start = ++end) {
        const int result = take_line(reading, start, (size_t)(end - start));
        if (result < 0)
            return result;
    }
    held->length = (size_t)(limit - start);
    if (held->length > LONGEST_LINE) {
        reading->in_overlong_line = true;
        held->length = 0;
    }
    if (start != held->data)
        memmove(held->data, start, held->length);
    return 0;
}

static int read_lines(struct reading *reading, int fd)
{
    AUTO_FREE char *chunk = must_allocate(CHUNK_BYTES);
    CLEANUP(buffer_done) struct buffer held = {0};
    for (ssize_t count; (count = read(fd, chunk, CHUNK_BYTES)) != 0;) {
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0) {
            const int error = errno;
            clear_progress(reading);
            say("cannot read %s: %s", reading->path, strerror(error));
            return -error;
        }
        const size_t searched = held.length;
        buffer_add_bytes(&held, chunk, (size_t)count);
        const int result = take_lines(reading, &held, searched);
        if (result < 0)
            return result;
        reading->bytes_read += (size_t)count;
        if (reading->bytes_read % PROGRESS_STEP < (size_t)count)
            show_progress(reading);
    }
    return held.length || reading->in_overlong_line ? take_line(reading, held.data, held.length)
                                                    : 0;
}

int log_read(const char *path, struct digest *digest)
{
    AUTO_CLOSE const int fd =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        const int error = errno;
        say("cannot read %s: %s", path, strerror(error));
        return -error;
    }
    struct reading reading = {.path = path, .digest = digest, .size = (size_t)status.st_size};
    const int result = read_lines(&reading, fd);
    clear_progress(&reading);
    log_line_done(&reading.line);
    if (result < 0)
        return result;
    if (reading.usable_lines == 0) {
        say("%s is %s", path, reading.bytes_read ? "not an agentguard log" : "empty");
        return -EINVAL;
    }
    if (reading.damaged_lines > DAMAGED_LINES_NAMED)
        say("%s: skipped %zu damaged lines in all", path, reading.damaged_lines);
    digest->damaged_lines += reading.damaged_lines;
    return 0;
}

bool log_can_be_read_back(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}
