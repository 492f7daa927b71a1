/* Settings files that the sandbox reads as copies without their secrets; see
 * policy/load/settings.h. */
#pragma once

#include "tools/monitor/call.h"

/* For a read of `path` that `verdict` refuses: answers the call with the copy, if there is one. */
bool served_open(struct call *call, const char *path, struct verdict verdict, int flags,
                 long *result);
