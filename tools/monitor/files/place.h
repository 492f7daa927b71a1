/* Resolves a caller's path as its own kernel would, to something that cannot be redirected: an open
 * directory and one name in it. The monitor decides on the place's path and acts on the same place.
 */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "policy/base/cleanup.h"
#include "tools/monitor/call.h"
#include "tools/monitor/files/fd_path.h"

enum place_flag {
    PLACE_FOLLOW = 1 << 0, /* a symlink in the last name */
    PLACE_EMPTY = 1 << 1,  /* An empty path means the directory descriptor itself. */
    PLACE_ENTRY = 1 << 2,  /* The name is to be made or removed: a final slash follows nothing. */
    PLACE_CHANGE = 1 << 3, /* It is claimed for this call, as it is with PLACE_ENTRY... */
    PLACE_TREE = 1 << 4,   /* ...and with this, so is all that lies beneath it. */
};

struct place {
    int directory; /* O_PATH; -1 when there is only an object */
    int object;    /* when a descriptor or a /proc link leads straight to the file; or -1 */
    bool exists;
    bool has_slash;  /* The name was written with one after it. */
    bool is_special; /* The name is "." or "..". */
    mode_t held;     /* S_IRUSR and S_IWUSR: what the sandbox's descriptor for it allows already */
    /* For reading and writing: a glob that denies a symlink on the way, and so its target. */
    const struct policy_rule *link_rules[2];
    struct stat status;
    char name[NAME_MAX + 2];
    char *path; /* absolute and resolved, or like "pipe:[7]" for an object without one */
};

#define PLACE_NONE                    \
    {                                 \
        .directory = -1, .object = -1 \
    }
#define AUTO_PLACE CLEANUP(place_done)

void place_done(struct place *place);

/* These return 0, also if only the last name is missing, or a negative errno, which may be
 * CALL_AGAIN. `directory` and `fd` are the caller's descriptors. */
int place_find(struct call *call, int directory, const char *name, unsigned flags,
               struct place *place);
int place_read(struct call *call, int directory, uint64_t name, unsigned flags,
               struct place *place);
int place_of_descriptor(struct call *call, int fd, struct place *place);

/* The same for a name in a directory that is ours. The place is claimed. */
int place_of_entry(struct call *call, int directory, const char *name, struct place *place);

/* Most paths hold neither a symlink nor "..", and for those the absolute string is the truth. This
 * makes that string, or returns false. It means nothing until open_plainly() has accepted it,
 * nor for a relative name if claims_may_have_moved() then says so. */
bool place_spell(struct call *call, int directory, const char *name, char path[PATH_MAX]);

/* open(), but through no symlink. */
int place_open(const struct place *place, int flags, mode_t mode);

/* Makes sure that place->object is open, on the very file that place->status then describes. */
int place_open_object(struct place *place);

/* The name with its slash, for the kernel to judge. Only for calls that follow no symlink. */
const char *place_entry(struct place *place);
