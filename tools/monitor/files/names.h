/* Calls that make, remove or move a name. Directory descriptors are the caller's, and names are
 * addresses in its memory. */
#pragma once

#include "tools/monitor/call.h"

struct name_at {
    int directory;
    uint64_t name;
};

long files_make_directory(struct call *call, struct name_at at, mode_t mode);
long files_make_node(struct call *call, struct name_at at, mode_t mode, unsigned device);
long files_make_symlink(struct call *call, uint64_t target, struct name_at at);
long files_link(struct call *call, struct name_at from, struct name_at to, int flags);
long files_remove(struct call *call, struct name_at at, int flags);
long files_rename(struct call *call, struct name_at from, struct name_at to, unsigned flags);
