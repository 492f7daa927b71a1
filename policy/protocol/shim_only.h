/* How the shim and agentguard talk when there is no monitor: through files in a private directory,
 * which a variable names. The shim opens them afresh each time, since programs close descriptors.
 */
#pragma once

#include <stdint.h>

#define SHIM_ONLY_VARIABLE "AGENTGUARD_SHIM_ONLY"
#define SHIM_ONLY_DIRECTORY_SIZE 256

#define SHIM_ONLY_IMAGE "image"           /* the compiled policy */
#define SHIM_ONLY_REPORTS "reports"       /* struct shim_report, each appended in one write */
#define SHIM_ONLY_EVERYTHING "everything" /* exists if allowed calls are to be reported too */
#define SHIM_ONLY_TCP "tcp-"              /* and a port: exists if the run listens there */

#define SHIM_REPORT_LIMIT 16384

enum shim_report_flag {
    REPORT_ALLOWED = 1 << 0,
    REPORT_DIRECTORY = 1 << 1,
    REPORT_CREATES = 1 << 2,
    REPORT_DELETES = 1 << 3,
    REPORT_UNCHECKED = 1 << 4, /* The target is a program that the shim cannot follow into. */
};

/* Strings follow, each ending with NUL: program, call, target, reason, and for `run` the argv. */
struct shim_report {
    uint32_t size; /* with the strings */
    uint32_t rule; /* an index into the image, or IMAGE_NO_RULE */
    int32_t pid;
    int32_t parent;
    uint32_t op;    /* enum policy_op */
    uint32_t flags; /* enum shim_report_flag */
    double time;    /* CLOCK_MONOTONIC seconds */
};
