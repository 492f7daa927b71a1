/* The shim's side of policy/protocol/link.h. */
#pragma once

#include <stdbool.h>

#include "shim/linux/raw.h"
#include "shim/system.h"

long monitor_request(enum link_request request, long first, long second, long third);

/* Makes a call that changes `path`: tagged if the floor seems to grant it, and otherwise, or if the
 * floor then refuses, through the monitor. `make` issues the system call. */
long monitor_change(const struct raw_call *call, int directory, const char *path,
                    long (*make)(const struct raw_call *call, long tag));

/* An open for reading, recorded in the trace ring. Returns false, having done nothing, if it has to
 * go through the monitor instead. */
bool trace_open(const struct open_request *request, long *result);

/* raw_call() as a cancellation point: an open() of a FIFO can wait for ever. */
long raw_cancellable(const struct raw_call *call, long tag);

/* The open itself, as a cancellation point. */
long raw_open(const struct open_request *request, long tag);
