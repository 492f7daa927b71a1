/* Allocation for start-up and the commands. Out of memory they exit with 125, which ends any
 * sandbox too. Sizes that a sandbox chooses must be capped before they get here. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

void *must_allocate(size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *must_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *must_copy(const char *string) __attribute__((returns_nonnull));
char *must_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

char *must_make_absolute(const char *cwd, const char *path) __attribute__((returns_nonnull));
char *must_copy_parent(const char *absolute_path) __attribute__((returns_nonnull));
/* As text_add_printable() would show it. */
char *must_copy_printable(const char *string) __attribute__((returns_nonnull));

/* In a function that takes `format, ...`: fills the array with as much of that as fits. */
#define FORMAT_INTO(array, format)                                \
    ({                                                            \
        va_list arguments;                                        \
        va_start(arguments, format);                              \
        (void)vsnprintf(array, sizeof(array), format, arguments); \
        va_end(arguments);                                        \
    })

/* Adds to a growing array. Its capacity is implied: it doubles when the count is a power of two. */
#define APPEND(items, count, ...)                                            \
    ({                                                                       \
        if (((count) & ((count)-1)) == 0)                                    \
            (items) = must_resize(items, 2 * (count) + 2, sizeof(*(items))); \
        (items)[(count)++] = (__VA_ARGS__);                                  \
    })

/* A growing list of owned strings. `items` is NULL or ends with NULL. */
struct strings {
    char **items;
    size_t count;
};

void strings_add(struct strings *list, const char *string);
void strings_add_all(struct strings *list, const char *const words[]); /* NULL counts as none */
bool strings_add_new(struct strings *list, const char *string); /* false if it has it already */
bool strings_have(const struct strings *list, const char *string);
#define strings_add_format(list, ...) strings_take(list, must_format(__VA_ARGS__))
void strings_take(struct strings *list, char *string);
void strings_done(struct strings *list);

/* In a list of NAME=value: the value or NULL; and adding an entry, or replacing those of its name.
 */
const char *variables_find(const struct strings *list, const char *name);
void variables_set(struct strings *list, const char *name, const char *value);
