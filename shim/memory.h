/* A bad pointer is the kernel's to refuse, with EFAULT. So a hook asks before it looks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool can_read(const void *memory, size_t size); /* of 1 to 4,096 bytes */
bool can_read_string(const char *string);
bool can_read_words(char *const words[]); /* NULL counts as none */
