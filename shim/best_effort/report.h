/* Tells the program and agentguard what the shim has decided. */
#pragma once

#include "policy/match/decide.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct decision {
    const char *call;
    enum policy_op op;
    const char *target;
    char *const *argv;  /* `run` only */
    const char *reason; /* Set when no rule would help. */
    unsigned flags;     /* enum shim_report_flag */
    struct verdict verdict;
};

/* Returns 0 if the verdict allows the call, or else -EACCES. */
int report_decision(const struct decision *decision);

/* Passes a warning about `program` to agentguard, which gives each once. */
void report_unchecked(const char *program, const char *warning);

/* The files in the run's private directory (policy/protocol/shim_only.h). */

/* A descriptor or a negative errno. */
int private_open(const char *name, int flags);
bool private_exists(const char *name);

/* Adds to the end of the file in one write, making it if need be. */
void private_append(const char *name, const void *data, size_t size);

/* Stands for `string` in a table or a file's name: 64-bit FNV-1a. */
uint64_t fingerprint(uint64_t seed, const char *string);
