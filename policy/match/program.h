/* Tells from the start of a program's file whether a preloaded library can see its calls. */
#pragma once

#include <stddef.h>

#include "policy/match/text.h"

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

/* "/bin/x is statically linked, so ...": the warning for any kind but PROGRAM_ORDINARY. */
void describe_unchecked_program(struct text *text, const char *path, enum program_kind kind);
