/* libresolv has a parser, but linking it would slow the start of every run. */
#include "tools/monitor/net/dns.h"

#include <string.h>
#include <strings.h>

#include "tools/netd/reader.h"

enum {
    TYPE_A = 1,
    TYPE_CNAME = 5,
    TYPE_AAAA = 28,
    TYPE_OPT = 41,
    CLASS_INTERNET = 1,
    FLAG_REPLY = 0x8000,
    FLAGS_OPCODE = 0x7800,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    FLAG_AUTHENTIC_DATA = 0x0020,
    LABEL_POINTER = 0xc0,
    POINTER_LIMIT = 128,
    ALIAS_LIMIT = 16,
};

struct parser {
    struct reader whole, rest;
    size_t answer_count;
};

struct record {
    char owner[HOST_NAME_SIZE];
    size_t type, class;
    struct reader data;
};

/* False if the name is malformed, or is not a host's. `at` moves past it either way. */
static bool read_name(const struct parser *parser, struct reader *at, char name[HOST_NAME_SIZE])
{
    struct text text = text_in(name, HOST_NAME_SIZE);
    struct reader elsewhere;
    bool valid = true;
    for (size_t pointers = 0, size; (size = read_number(at, 1)) > 0;) {
        if (size >= LABEL_POINTER) {
            const size_t offset = (size - LABEL_POINTER) << 8 | read_number(at, 1);
            if (at->failed || ++pointers > POINTER_LIMIT)
                return false;
            elsewhere = parser->whole;
            read_bytes(&elsewhere, offset);
            at = &elsewhere;
            continue;
        }
        const struct reader label = read_bytes(at, size);
        const struct span span = {(const char *)label.data, label.length};
        valid = valid && host_name_is_valid(span) && !memchr(span.start, '.', span.length);
        text_add(&text, text.length ? "." : "");
        text_add_bytes(&text, span.start, span.length);
    }
    return valid && !at->failed && !text.truncated;
}

static bool read_question(const uint8_t *message, size_t length, struct parser *parser,
                          struct dns_question *out)
{
    const struct reader whole = {.data = message, .length = length};
    *parser = (struct parser){.whole = whole, .rest = whole};
    struct reader *at = &parser->rest;
    *out = (struct dns_question){.id = (uint16_t)read_number(at, 2)};
    out->flags = (uint16_t)read_number(at, 2);
    const size_t question_count = read_number(at, 2);
    parser->answer_count = read_number(at, 2);
    read_bytes(at, 4); /* the counts of the other two sections */
    if (question_count != 1 || !read_name(parser, at, out->name))
        return false;
    out->type = (uint16_t)read_number(at, 2);
    return read_number(at, 2) == CLASS_INTERNET && !(out->flags & FLAGS_OPCODE);
}

static bool read_record(const struct parser *parser, struct reader *at, struct record *out)
{
    const bool named = read_name(parser, at, out->owner);
    out->type = read_number(at, 2);
    out->class = read_number(at, 2);
    read_bytes(at, 4); /* time to live */
    out->data = read_counted(at, 2);
    return named && !at->failed;
}

bool dns_parse_query(const uint8_t *message, size_t length, struct dns_question *out)
{
    struct parser parser;
    if (!read_question(message, length, &parser, out) || out->flags & FLAG_REPLY)
        return false;
    struct record record;
    if (read_record(&parser, &parser.rest, &record) && record.type == TYPE_OPT)
        out->payload_size = (uint16_t)record.class;
    return true;
}

static uint8_t *write_numbers(uint8_t *at, const unsigned *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        *at++ = (uint8_t)(numbers[i] >> 8);
        *at++ = (uint8_t)numbers[i];
    }
    return at;
}

#define WRITE_NUMBERS(at, ...)                         \
    write_numbers(at, (const unsigned[]){__VA_ARGS__}, \
                  sizeof((const unsigned[]){__VA_ARGS__}) / sizeof(unsigned))

static uint8_t *write_question(uint8_t *at, const struct dns_question *question)
{
    for (const char *label = question->name; *label;) {
        const size_t size = strcspn(label, ".");
        *at++ = (uint8_t)size;
        memcpy(at, label, size);
        at += size;
        label += size + (label[size] == '.');
    }
    *at++ = 0;
    return WRITE_NUMBERS(at, question->type, CLASS_INTERNET);
}

size_t dns_write_query(const struct dns_question *question, uint8_t out[DNS_QUERY_SIZE])
{
    const unsigned flags = question->flags & (FLAG_RECURSION_DESIRED | FLAG_AUTHENTIC_DATA);
    uint8_t *at = WRITE_NUMBERS(out, question->id, flags, 1, 0, 0, question->payload_size > 0);
    at = write_question(at, question);
    if (question->payload_size > 0) {
        *at++ = 0;
        at = WRITE_NUMBERS(at, TYPE_OPT, question->payload_size, 0, 0, 0);
    }
    return (size_t)(at - out);
}

size_t dns_write_refusal(const struct dns_question *question, enum dns_code code,
                         uint8_t out[DNS_QUERY_SIZE])
{
    const bool echoes = code != DNS_FORMAT_ERROR;
    const unsigned flags = FLAG_REPLY | FLAG_RECURSION_DESIRED | FLAG_RECURSION_AVAILABLE | code;
    uint8_t *at = WRITE_NUMBERS(out, question->id, flags, echoes, 0, 0, 0);
    return (size_t)((echoes ? write_question(at, question) : at) - out);
}

size_t dns_write_loopback(const struct dns_question *question, uint8_t out[DNS_QUERY_SIZE])
{
    const bool has_answer = question->type == TYPE_A || question->type == TYPE_AAAA;
    const unsigned flags = FLAG_REPLY | FLAG_RECURSION_DESIRED | FLAG_RECURSION_AVAILABLE;
    uint8_t *at = WRITE_NUMBERS(out, question->id, flags, 1, has_answer, 0, 0);
    at = write_question(at, question);
    if (!has_answer)
        return (size_t)(at - out);
    const unsigned asked_name = LABEL_POINTER << 8 | DNS_HEADER_SIZE;
    at = WRITE_NUMBERS(at, asked_name, question->type, CLASS_INTERNET, 0, 0);
    if (question->type == TYPE_A) /* the address's length, and the address */
        at = WRITE_NUMBERS(at, 4, 0x7f00, 1);
    else
        at = WRITE_NUMBERS(at, 16, 0, 0, 0, 0, 0, 0, 0, 1);
    return (size_t)(at - out);
}

bool dns_is_reply_to(const uint8_t *message, size_t length, const struct dns_question *question)
{
    struct parser parser;
    struct dns_question echoed;
    const bool has_question = read_question(message, length, &parser, &echoed);
    if (length < DNS_HEADER_SIZE || echoed.id != question->id || !(echoed.flags & FLAG_REPLY))
        return false;
    if (!has_question) /* Some servers answer an error with a bare header. */
        return length == DNS_HEADER_SIZE;
    return echoed.type == question->type && strcasecmp(echoed.name, question->name) == 0;
}

/* Visits the addresses of `name`. If it is an alias, replaces it and returns true. */
static bool visit_name(const struct parser *parser, char name[HOST_NAME_SIZE],
                       const struct dns_visitor *visitor)
{
    struct reader at = parser->rest;
    for (size_t i = 0; i < parser->answer_count && !at.failed; i++) {
        struct record record;
        if (!read_record(parser, &at, &record) || record.class != CLASS_INTERNET ||
            strcasecmp(record.owner, name) != 0)
            continue;
        if (record.type == TYPE_CNAME)
            return read_name(parser, &record.data, name);
        struct address address;
        if (record.type == TYPE_A && record.data.length == 4)
            address = address_from_ipv4(record.data.data);
        else if (record.type == TYPE_AAAA && record.data.length == sizeof(address.bytes))
            memcpy(address.bytes, record.data.data, sizeof(address.bytes));
        else
            continue;
        visitor->address(visitor->context, &address);
    }
    return false;
}

void dns_visit_answers(const uint8_t *message, size_t length, const struct dns_visitor *visitor)
{
    struct parser parser;
    struct dns_question question;
    if (!read_question(message, length, &parser, &question))
        return;
    for (int i = 0; i < ALIAS_LIMIT && visit_name(&parser, question.name, visitor); i++)
        visitor->alias(visitor->context, question.name);
}
