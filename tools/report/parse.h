/* Parses one line of a log in place. A general JSON library would cost several times as much, and
 * would refuse the escapes that stand for invalid UTF-8. */
#pragma once

#include "tools/record/event.h"

enum line_kind {
    LINE_HEADER,
    LINE_EVENT,
    LINE_OMITTED,
};

/* Strings point into the line. Zero this once and reuse it: it keeps the room for `words`. */
struct log_line {
    enum line_kind kind;
    double version;
    size_t omitted;
    struct log_header header;
    struct event event;
    const char **words;
    size_t word_capacity;
};

/* `text` ends with NUL and is overwritten. Returns NULL, or what is wrong with the line. */
const char *log_line_parse(char *text, struct log_line *line);

void log_line_done(struct log_line *line);
