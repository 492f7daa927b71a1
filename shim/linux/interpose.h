/* Interposition on ELF: a hook is an exported symbol with the libc function's name. */
#pragma once

#define EXPORT_AS(symbol) __asm__(symbol) __attribute__((visibility("default")))

/* The C name differs from the symbol's, which keeps libc's macros and attributes out of the way. */
#define HOOK(type, name, ...)                       \
    type hook_##name(__VA_ARGS__) EXPORT_AS(#name); \
    type hook_##name(__VA_ARGS__)

/* Another of glibc's names for the same function. On 64-bit systems the `64` forms are such. */
#define HOOK_ALIAS(other, name) \
    extern __typeof__(hook_##name) hook_##other EXPORT_AS(#other) __attribute__((alias(#name)))

_Static_assert(sizeof(long) == 8, "the shim supports 64-bit systems only");

/* The next definition of `name`, or NULL. It is looked up on first use and kept in `cache`. */
void *find_real(void *_Atomic *cache, const char *name);

#define REAL(name)                                          \
    ({                                                      \
        static void *_Atomic cache;                         \
        (__typeof__(&hook_##name))find_real(&cache, #name); \
    })

/* macOS's `$` variants do not exist here. */
#define HOOK_VARIANT(name, suffix) _Static_assert(1, "")
