/* Working memory for hooks, which may use neither the heap nor much stack. Safe in signal handlers
 * and after fork. Give it back before exec: after vfork, the parent would keep the mapping. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "policy/base/cleanup.h"

struct scratch {
    void *data; /* NULL if there is no memory; otherwise not zeroed */
    size_t size;
};

struct scratch scratch_take(size_t size);
void scratch_done(struct scratch *scratch);

/* Declares `pointer`, to a `type` that lasts until the end of the scope, or NULL. */
#define SCRATCH(type, pointer)                                                          \
    CLEANUP(scratch_done) struct scratch pointer##_memory = scratch_take(sizeof(type)); \
    __typeof__(type) *const pointer = pointer##_memory.data

/* A bad pointer is the kernel's to refuse, with EFAULT. So a hook asks before it looks. */

bool can_read(const void *memory, size_t size); /* of 1 to 4,096 bytes */
bool can_read_string(const char *string);
bool can_read_words(char *const words[]); /* NULL counts as none */
