#pragma once

#include "tools/monitor/call.h"

struct open_request {
    int directory;
    uint64_t name;
    int flags;
    mode_t mode;
    /* It is not the trapped call's own arguments, so the kernel cannot be left to it. */
    bool is_relayed;
};

long files_open(struct call *call, const struct open_request *request);

long handle_open(struct call *call);
long handle_creat(struct call *call);
long handle_openat(struct call *call);
long handle_openat2(struct call *call);
