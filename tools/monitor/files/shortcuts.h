/* The commonest allowed calls, with fewer system calls than resolving a place takes. Each function
 * returns true with the call's result, or false, having changed nothing, to leave it to the general
 * code: they never deny and never record. */
#pragma once

#include "tools/monitor/call.h"

bool shortcut_open(struct call *call, int directory, const char *name, int flags, mode_t mode,
                   long *result);
bool shortcut_unlink(struct call *call, int directory, const char *name, long *result);
/* For a second name beside the first, which is how git finishes each object. */
bool shortcut_link(struct call *call, int directory, const char *from, const char *to,
                   long *result);

/* If the caller's `fd` is open for writing on the file that shortcut_open() last created, returns
 * our copy of it; or else a negative number. Unpackers set each file's times and mode that way. */
int shortcut_take_new_file(struct call *call, int fd);
