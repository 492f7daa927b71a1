/* System calls without libc: nothing to look up, errno untouched, and room for the tag. */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>

#include "policy/protocol/link.h"

struct raw_call {
    long number;
    long arguments[5];
};

#define RAW_POINTER(pointer) ((long)(uintptr_t)(pointer))

/* Returns the result or a negative errno. `tag` is LINK_TAG or 0; its register is cleared after. */
static inline long raw_call(const struct raw_call *call, long tag)
{
    const long *argument = call->arguments;
#if defined(__x86_64__)
    long result = call->number;
    register long fourth __asm__("r10") = argument[3];
    register long fifth __asm__("r8") = argument[4];
    __asm__ volatile("mov %[tag], %%r9\n\tsyscall\n\txor %%r9d, %%r9d"
                     : "+a"(result)
                     : "D"(argument[0]), "S"(argument[1]), "d"(argument[2]), "r"(fourth),
                       "r"(fifth), [tag] "rm"(tag)
                     : "rcx", "r9", "r11", "memory", "cc");
#elif defined(__aarch64__)
    register long number __asm__("x8") = call->number;
    register long result __asm__("x0") = argument[0];
    register long second __asm__("x1") = argument[1];
    register long third __asm__("x2") = argument[2];
    register long fourth __asm__("x3") = argument[3];
    register long fifth __asm__("x4") = argument[4];
    __asm__ volatile("mov x5, %[tag]\n\tsvc 0\n\tmov x5, xzr"
                     : "+r"(result)
                     : "r"(number), "r"(second), "r"(third), "r"(fourth), "r"(fifth), [tag] "r"(tag)
                     : "x5", "memory", "cc");
#else
#error "the shim supports x86-64 and aarch64"
#endif
    return result;
}
