/* Interposition on macOS: dyld redirects each pair in __DATA,__interpose, for every image but the
 * one that lists it. So inside the shim a libc name still means libc's function. */
#pragma once

#define INTERPOSE(label, hook, original)                                       \
    __attribute__((used, section("__DATA,__interpose"))) static const struct { \
        const void *replacement;                                               \
        const void *replaced;                                                  \
    } interposed_##label = {(const void *)(hook), (const void *)(original)}

#define HOOK(type, name, ...)           \
    type hook_##name(__VA_ARGS__);      \
    INTERPOSE(name, hook_##name, name); \
    type hook_##name(__VA_ARGS__)

/* glibc's other names do not exist here. */
#define HOOK_ALIAS(other, name) _Static_assert(1, "")

/* Sends a variant such as open$NOCANCEL to the plain function's hook. */
#define HOOK_VARIANT(name, suffix)                             \
    void name##_##suffix(void) __asm__("_" #name "$" #suffix); \
    INTERPOSE(name##_##suffix, hook_##name, name##_##suffix)

#define REAL(name) name
