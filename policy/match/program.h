/* Tells from the start of a program's file whether a preloaded library can see its calls. */
#pragma once

#include <stddef.h>

#include "policy/base/text.h"

/* How much of the file classify_program() wants. */
#define PROGRAM_HEAD_SIZE 4096

enum program_kind {
    PROGRAM_ORDINARY, /* dynamically linked, or not ELF */
    PROGRAM_STATIC,
    PROGRAM_GO,     /* It loads preloads, but makes its system calls without libc. */
    PROGRAM_32_BIT, /* It cannot load a 64-bit library. */
};

enum program_kind classify_program(const char *head, size_t length);

/* If `head` starts a script, ends the interpreter's path with NUL and returns it; or else NULL. */
const char *script_interpreter(char *head, size_t length);

/* Working space, too large for a hook's stack. */
struct program_heads {
    char program[PROGRAM_HEAD_SIZE];
    char interpreter[PROGRAM_HEAD_SIZE];
};

/* If the shim cannot check the program at `path`, or its interpreter, writes the warning and
 * returns true. `open_file` gives a descriptor or a negative number. */
bool describe_unchecked_program(struct text *text, const char *path, struct program_heads *heads,
                                int (*open_file)(const char *path));
