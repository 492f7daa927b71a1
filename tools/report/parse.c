#include "tools/report/parse.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/memory.h"
#include "policy/base/text.h"

#define DEEPEST_VALUE 32

/* Every member that any kind of line may have. */
struct members {
    double time, pid, parent, version, started, omitted;
    const char *program, *op, *call, *target, *verdict, *rule, *effect, *reason, *remedy;
    const char *cwd, *mode, *home, *project;
    bool directory, protected_target, listen, denials_only;
    const char **words;
};

enum member_type {
    TYPE_NUMBER,
    TYPE_STRING,
    TYPE_FLAG,
    TYPE_WORDS,
};

/* The commonest come first. */
static const struct member {
    const char *key;
    enum member_type type;
    size_t offset;
} known_members[] = {
    {"time", TYPE_NUMBER, offsetof(struct members, time)},
    {"pid", TYPE_NUMBER, offsetof(struct members, pid)},
    {"parent", TYPE_NUMBER, offsetof(struct members, parent)},
    {"program", TYPE_STRING, offsetof(struct members, program)},
    {"op", TYPE_STRING, offsetof(struct members, op)},
    {"call", TYPE_STRING, offsetof(struct members, call)},
    {"target", TYPE_STRING, offsetof(struct members, target)},
    {"verdict", TYPE_STRING, offsetof(struct members, verdict)},
    {"rule", TYPE_STRING, offsetof(struct members, rule)},
    {"effect", TYPE_STRING, offsetof(struct members, effect)},
    {"argv", TYPE_WORDS, offsetof(struct members, words)},
    {"directory", TYPE_FLAG, offsetof(struct members, directory)},
    {"protected", TYPE_FLAG, offsetof(struct members, protected_target)},
    {"listen", TYPE_FLAG, offsetof(struct members, listen)},
    {"reason", TYPE_STRING, offsetof(struct members, reason)},
    {"remedy", TYPE_STRING, offsetof(struct members, remedy)},
    {"agentguard", TYPE_NUMBER, offsetof(struct members, version)},
    {"command", TYPE_WORDS, offsetof(struct members, words)},
    {"cwd", TYPE_STRING, offsetof(struct members, cwd)},
    {"mode", TYPE_STRING, offsetof(struct members, mode)},
    {"home", TYPE_STRING, offsetof(struct members, home)},
    {"project", TYPE_STRING, offsetof(struct members, project)},
    {"started", TYPE_NUMBER, offsetof(struct members, started)},
    {"denials_only", TYPE_FLAG, offsetof(struct members, denials_only)},
    {"omitted", TYPE_NUMBER, offsetof(struct members, omitted)},
};

static void skip_space(char **at)
{
    while (**at == ' ' || **at == '\t' || **at == '\r')
        (*at)++;
}

static bool take(char **at, char wanted)
{
    skip_space(at);
    if (**at != wanted)
        return false;
    (*at)++;
    return true;
}

static bool take_word(char **at, const char *word)
{
    skip_space(at);
    if (**at != *word || strncmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    return true;
}

/* The value of the \uXXXX at `text`, or 0. */
static unsigned unicode_escape(const char *text)
{
    if (text[0] != '\\' || text[1] != 'u')
        return 0;
    unsigned value = 0;
    for (size_t i = 2; i < 6; i++) {
        const int digit = (unsigned char)text[i];
        if (!isxdigit(digit))
            return 0;
        value = value << 4 | (unsigned)(isdigit(digit) ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    return value;
}

static char *put_character(char *out, unsigned point)
{
    static const unsigned lead_bits[] = {0, 0xc0, 0xe0, 0xf0};
    if (point >= 0xdc80 && point <= 0xdcff) {
        *out++ = (char)(point & 0xff);
        return out;
    }
    unsigned more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    *out++ = (char)(lead_bits[more] | point >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return out;
}

/* Decodes the escape at *at. Its result is never longer than itself. */
static bool take_escape(char **at, char **out)
{
    static const char letters[] = "\"\\/bfnrt";
    const char *found = (*at)[1] ? strchr(letters, (*at)[1]) : NULL;
    if (found) {
        *(*out)++ = "\"\\/\b\f\n\r\t"[found - letters];
        *at += 2;
        return true;
    }
    unsigned point = unicode_escape(*at);
    if (point == 0)
        return false;
    *at += 6;
    const unsigned low = point >> 10 == 0xd800 >> 10 ? unicode_escape(*at) : 0;
    if (low >> 10 == 0xdc00 >> 10) {
        point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
        *at += 6;
    }
    *out = put_character(*out, point);
    return true;
}

static bool take_string(char **at, const char **value)
{
    if (!take(at, '"'))
        return false;
    *value = *at;
    char *in = *at + strcspn(*at, "\"\\");
    char *out = in;
    while (*in != '"') {
        if (*in != '\\' && *in)
            *out++ = *in++;
        else if (!*in || !take_escape(&in, &out))
            return false;
    }
    *out = '\0';
    *at = in + 1;
    return true;
}

static bool take_number(char **at, double *value)
{
    skip_space(at);
    if (!isdigit((unsigned char)(*at)[**at == '-']))
        return false;
    /* Most numbers are whole, and strtod() is slow. */
    char *end = *at;
    for (*value = 0; *end >= '0' && *end <= '9'; end++)
        *value = 10 * *value + (*end - '0');
    if (strchr("-.eE", *end))
        *value = strtod(*at, &end);
    *at = end;
    return true;
}

static bool take_words(char **at, struct log_line *line, const char ***words)
{
    if (!take(at, '['))
        return false;
    for (size_t count = 0;; count++) {
        if (count == line->word_capacity) {
            line->word_capacity = 2 * count + 16;
            line->words = must_resize(line->words, line->word_capacity, sizeof(char *));
        }
        line->words[count] = NULL;
        *words = line->words;
        if (take(at, ']'))
            return true;
        if ((count > 0 && !take(at, ',')) || !take_string(at, &line->words[count]))
            return false;
    }
}

/* Later versions may add members of any type. */
static bool skip_value(char **at, unsigned depth)
{
    const char *string = NULL;
    double number = 0;
    const bool object = take(at, '{');
    if (!object && !take(at, '['))
        return **at == '"' ? take_string(at, &string)
                           : take_number(at, &number) || take_word(at, "true") ||
                                 take_word(at, "false") || take_word(at, "null");
    for (bool first = true; !take(at, object ? '}' : ']'); first = false) {
        if (depth == DEEPEST_VALUE || (!first && !take(at, ',')) ||
            (object && !(take_string(at, &string) && take(at, ':'))) || !skip_value(at, depth + 1))
            return false;
    }
    return true;
}

static bool take_member(char **at, struct log_line *line, struct members *members)
{
    const char *key = NULL;
    if (!take_string(at, &key) || !take(at, ':'))
        return false;
    if (take_word(at, "null"))
        return true;
    for (size_t i = 0; i < ARRAY_LENGTH(known_members); i++) {
        const struct member *member = &known_members[i];
        if (member->key[0] != key[0] || strcmp(member->key, key) != 0)
            continue;
        void *value = (char *)members + member->offset;
        switch (member->type) {
        case TYPE_NUMBER:
            return take_number(at, value);
        case TYPE_STRING:
            return take_string(at, value);
        case TYPE_WORDS:
            return take_words(at, line, value);
        case TYPE_FLAG:
            *(bool *)value = take_word(at, "true");
            return *(bool *)value || take_word(at, "false");
        }
    }
    return skip_value(at, 0);
}

static double within(double number, double largest)
{
    return number > 0 && number <= largest ? number : 0;
}

static bool equals(const char *string, const char *other)
{
    return string && strcmp(string, other) == 0;
}

static const char *to_event(const struct members *members, struct event *event)
{
    *event = (struct event){
        .time = within(members->time, 1e12),
        .pid = (pid_t)within(members->pid, INT_MAX),
        .parent = (pid_t)within(members->parent, INT_MAX),
        .program = members->program ? members->program : "",
        .call = members->call ? members->call : "",
        .target = members->target,
        .argv = members->words,
        .directory = members->directory,
        .allowed = equals(members->verdict, "allow"),
        .protected_target = members->protected_target,
        .rule = members->rule,
        .reason = members->reason,
        .remedy = members->remedy,
    };
    while (event->op < POLICY_ENV && !equals(members->op, policy_op_name(event->op)))
        event->op++;
    if (event->op == POLICY_NET && members->listen)
        event->op = POLICY_LISTEN;
    for (enum effect effect = EFFECT_CREATE; effect <= EFFECT_DELETE; effect++) {
        if (equals(members->effect, effect_name(effect)))
            event->effect = effect;
    }
    if (event->op == POLICY_ENV)
        return "\"op\" is not read, write, net or run";
    if (!event->allowed && !equals(members->verdict, "deny"))
        return "\"verdict\" is not allow or deny";
    if (!event->target)
        return "\"target\" is missing";
    if (strlen(event->target) > LONGEST_TARGET || strlen(event->program) > LONGEST_TARGET)
        return "a path is too long";
    return event->op > POLICY_WRITE || *event->target == '/' ? NULL
                                                             : "\"target\" is not an absolute path";
}

const char *log_line_parse(char *text, struct log_line *line)
{
    struct members members = {0};
    if (!take(&text, '{'))
        return "it is not a JSON object";
    for (bool first = true; !take(&text, '}'); first = false) {
        if ((!first && !take(&text, ',')) || !take_member(&text, line, &members))
            return "its JSON is invalid or cut short, or a member has the wrong type";
    }
    if (!take(&text, '\0'))
        return "text follows its JSON object";

    line->version = members.version;
    line->omitted = (size_t)within(members.omitted, INT_MAX);
    line->kind = members.version > 0 ? LINE_HEADER : line->omitted ? LINE_OMITTED : LINE_EVENT;
    if (line->kind == LINE_EVENT)
        return to_event(&members, &line->event);
    line->header = (struct log_header){
        .command = members.words,
        .cwd = members.cwd,
        .mode = members.mode,
        .home = members.home,
        .project = members.project,
        .started = (time_t)within(members.started, 1e11),
        .denials_only = members.denials_only,
    };
    return NULL;
}

void log_line_done(struct log_line *line)
{
    free(line->words);
    *line = (struct log_line){0};
}
