#include "tools/backend/macos/seatbelt_filter.h"

#include <ctype.h>

static void write_in_string(FILE *out, char c)
{
    if (c == '"' || c == '\\')
        fputc('\\', out);
    fputc(c, out);
}

void seatbelt_write_string(FILE *out, const char *string)
{
    fputc('"', out);
    for (; *string; string++)
        write_in_string(out, *string);
    fputc('"', out);
}

/* A regular expression lies within a string, so there are two layers of escaping. */
static void write_literal(FILE *out, char c, bool fold_case)
{
    if (fold_case && isalpha((unsigned char)c)) {
        fprintf(out, "[%c%c]", c | 0x20, c & ~0x20);
        return;
    }
    if (strchr("\\^$.|?*+()[]{}", c))
        write_in_string(out, '\\');
    write_in_string(out, c);
}

/* The length of the [...] class that starts `name`, or 0 if there is none. */
static size_t class_length(struct span name)
{
    if (name.start[0] != '[')
        return 0;
    const size_t first = name.length > 1 && strchr("!^", name.start[1]) ? 2 : 1;
    for (size_t i = first; i < name.length; i++) {
        if (name.start[i] == ']' && i > first)
            return i + 1;
        if (name.start[i] == '\\')
            i++;
    }
    return 0;
}

static bool reaches_past_ascii(struct span class)
{
    return strchr("!^", class.start[1]) ||
           ANY(INDEX_BELOW(i, class.length), (unsigned char)class.start[i] > '~');
}

/* Asks the matcher about each character, so that the two syntaxes need not be related. */
static void write_class(FILE *out, struct span class, const struct path_set *set)
{
    const char *separator = "(";
    for (int code = ' '; code <= '~'; code++) {
        const char c = (char)code;
        if (c == '/' || !glob_match_name(class, (struct span){&c, 1}, set->fold_case))
            continue;
        fputs(separator, out);
        write_literal(out, c, false);
        separator = "|";
    }
    if (set->wide && reaches_past_ascii(class))
        fprintf(out, "%s[^ -~]+)", separator);
    else
        fputs(*separator == '|' ? ")" : "//", out); /* No resolved path has a doubled slash. */
}

static void write_name(FILE *out, struct span name, const struct path_set *set)
{
    if (strspn(name.start, "*") >= name.length) {
        fputs("[^/]+", out);
        return;
    }
    while (name.length > 0) {
        size_t used = class_length(name);
        if (used > 0) {
            write_class(out, (struct span){name.start, used}, set);
        } else if (name.start[0] == '*') {
            fputs("[^/]*", out);
        } else if (name.start[0] == '?') {
            fputs(set->wide ? "([^/]|[^ -~]+)" : "[ -.0-~]", out);
        } else {
            used = name.start[0] == '\\' && name.length > 1 ? 2 : 1;
            write_literal(out, name.start[used - 1], set->fold_case);
        }
        used = used > 0 ? used : 1;
        name = (struct span){name.start + used, name.length - used};
    }
}

static void write_regex(FILE *out, const struct path_set *set)
{
    const bool at_root = strcmp(set->base, "/") == 0;
    fputs("(regex \"^", out);
    for (const char *c = at_root ? "" : set->base; *c; c++)
        write_literal(out, *c, set->fold_case);
    bool named = set->pattern.length == 0;
    for (struct span rest = set->pattern; rest.length > 0;) {
        const struct span name = span_take_name(&rest);
        if (span_equals(name, "**")) {
            fputs("(/[^/]+)*", out);
            continue;
        }
        fputc('/', out);
        write_name(out, name, set);
        named = true;
    }
    if (!named)
        fputs("/[^/]+", out); /* A glob never matches its own base. */
    if (set->extent == EXTENT_NAME)
        fputs("$\")", out);
    else
        fputs(set->extent == EXTENT_BENEATH ? "/[^/]\")" : "($|/)\")", out);
}

void seatbelt_write_filter(FILE *out, struct path_set set)
{
    const bool folds = set.fold_case && strcmp(set.base, "/") != 0;
    if (set.pattern.length > 0 || folds || set.extent == EXTENT_BENEATH) {
        write_regex(out, &set);
        return;
    }
    fputs(set.extent == EXTENT_NAME ? "(literal " : "(subpath ", out);
    seatbelt_write_string(out, set.base);
    fputc(')', out);
}
