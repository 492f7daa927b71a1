/* The monitor's end of policy/protocol/netd.h. netd is started at first need. If it dies, or leaves
 * a ping unanswered, all that went through it is refused for the rest of the run. */
#pragma once

#include "policy/protocol/netd.h"
#include "tools/monitor/call.h"

/* Returns 0, or -EACCES after explaining that netd is gone. With no descriptors it only checks. */
int netd_hand_over(struct call *call, const struct netd_message *order, const int *fds,
                   size_t count);
