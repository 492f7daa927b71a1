/* The files in the run's private directory (policy/protocol/shim_only.h). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A descriptor or a negative errno. */
int private_open(const char *name, int flags);
bool private_exists(const char *name);

/* Adds to the end of the file in one write, making it if need be. */
void private_append(const char *name, const void *data, size_t size);

/* Stands for `string` in a table or a file's name: 64-bit FNV-1a. */
uint64_t fingerprint(uint64_t seed, const char *string);
