/* Tells the program and agentguard what the shim has decided. */
#pragma once

#include "policy/match/decide.h"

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
