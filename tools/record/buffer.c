#include "tools/record/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/memory.h"
#include "policy/base/text.h"

void buffer_done(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

static void make_room(struct buffer *buffer, size_t length)
{
    if (buffer->length + length < buffer->capacity)
        return;
    buffer->capacity = 2 * buffer->capacity + length + 256;
    buffer->data = must_resize(buffer->data, buffer->capacity, 1);
}

void buffer_add_bytes(struct buffer *buffer, const char *bytes, size_t length)
{
    make_room(buffer, length);
    memcpy(buffer->data + buffer->length, bytes, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void buffer_add(struct buffer *buffer, const char *string)
{
    buffer_add_bytes(buffer, string, strlen(string));
}

void buffer_add_number(struct buffer *buffer, uint64_t number)
{
    char digits[24];
    struct text text = TEXT_IN(digits);
    text_add_number(&text, number);
    buffer_add_bytes(buffer, digits, text.length);
}

void buffer_add_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    make_room(buffer, (size_t)length);
    va_start(arguments, format);
    (void)vsnprintf(buffer->data + buffer->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer->length += (size_t)length;
}

static bool is_plain(char byte)
{
    return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
}

/* The code point of a UTF-8 character of 1 to 3 bytes, or the stand-in for an invalid byte. */
static unsigned code_point(const char *string, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)string;
    if (length < 2)
        return length ? bytes[0] : 0xdc00u | bytes[0];
    unsigned point = bytes[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++)
        point = point << 6 | (bytes[i] & 0x3fu);
    return point;
}

/* Adds the character at `string`, which is not plain ASCII, and returns its length. */
static size_t add_special(struct buffer *buffer, const char *string)
{
    static const char named[] = "\"\\\n\t\r";
    const char *found = strchr(named, *string);
    const size_t length = utf8_length(string);
    if (found) {
        const char escape[] = {'\\', "\"\\ntr"[found - named]};
        buffer_add_bytes(buffer, escape, sizeof(escape));
    } else if (length > 1 && printable_length(string)) {
        buffer_add_bytes(buffer, string, length);
    } else {
        buffer_add_format(buffer, "\\u%04x", code_point(string, length));
    }
    return length ? length : 1;
}

void buffer_add_json(struct buffer *buffer, const char *string)
{
    buffer_add_bytes(buffer, "\"", 1);
    while (*string) {
        size_t length = 0;
        while (is_plain(string[length]))
            length++;
        buffer_add_bytes(buffer, string, length);
        string += length;
        if (*string)
            string += add_special(buffer, string);
    }
    buffer_add_bytes(buffer, "\"", 1);
}

static void add_key(struct buffer *buffer, const char *key)
{
    buffer_add(buffer, ", \"");
    buffer_add(buffer, key);
    buffer_add(buffer, "\": ");
}

void buffer_add_member(struct buffer *buffer, const char *key, const char *value)
{
    if (!value)
        return;
    add_key(buffer, key);
    buffer_add_json(buffer, value);
}

void buffer_add_count(struct buffer *buffer, const char *key, uint64_t count)
{
    add_key(buffer, key);
    buffer_add_number(buffer, count);
}
