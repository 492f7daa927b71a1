/* Which calls on names trap, and where each keeps its arguments. */
#include "tools/monitor/traps.h"

#include <fcntl.h>

#include "policy/protocol/link.h"
#include "tools/monitor/files/names.h"
#include "tools/monitor/files/open.h"

#define ACCESS_BITS (O_WRONLY | O_RDWR)
#define WRITING_BITS (ACCESS_BITS | O_CREAT | O_TRUNC)

static struct name_at at(const struct call *call, size_t index)
{
    return (struct name_at){(int)call->args[index], call->args[index + 1]};
}

static long handle_mkdirat(struct call *call)
{
    return files_make_directory(call, at(call, 0), (mode_t)call->args[2]);
}

static long handle_mknodat(struct call *call)
{
    return files_make_node(call, at(call, 0), (mode_t)call->args[2], (unsigned)call->args[3]);
}

static long handle_symlinkat(struct call *call)
{
    return files_make_symlink(call, call->args[0], at(call, 1));
}

static long handle_linkat(struct call *call)
{
    return files_link(call, at(call, 0), at(call, 2), (int)call->args[4]);
}

static long handle_unlinkat(struct call *call)
{
    return files_remove(call, at(call, 0), (int)call->args[2]);
}

static long handle_renameat(struct call *call)
{
    const unsigned flags = call->number == SYS_renameat2 ? (unsigned)call->args[4] : 0;
    return files_rename(call, at(call, 0), at(call, 2), flags);
}

#ifdef SYS_open /* x86-64 also has each call without directory descriptors. */
static struct name_at here(const struct call *call, size_t index)
{
    return (struct name_at){AT_FDCWD, call->args[index]};
}

static long handle_mkdir(struct call *call)
{
    return files_make_directory(call, here(call, 0), (mode_t)call->args[1]);
}

static long handle_mknod(struct call *call)
{
    return files_make_node(call, here(call, 0), (mode_t)call->args[1], (unsigned)call->args[2]);
}

static long handle_symlink(struct call *call)
{
    return files_make_symlink(call, call->args[0], here(call, 1));
}

static long handle_link(struct call *call)
{
    return files_link(call, here(call, 0), here(call, 1), 0);
}

static long handle_unlink(struct call *call)
{
    return files_remove(call, here(call, 0), call->number == SYS_rmdir ? AT_REMOVEDIR : 0);
}

static long handle_rename(struct call *call)
{
    return files_rename(call, here(call, 0), here(call, 1), 0);
}
#endif

/* clang-format off */
#define TAGGED ARG_IS(5, LINK_TAG)
#define TAGGABLE(call, function) \
    {SYSCALL(call), .when = WHEN_TAG_WRITES, .tests = {TAGGED}}, \
    {SYSCALL(call), .handler = (function)}
#define OPENS(call, flags, function) \
    {SYSCALL(call), .tests = {ARG_HAS_ANY(flags, O_PATH)}}, \
    {SYSCALL(call), .handler = (function), .when = WHEN_READS_TRAP}, \
    {SYSCALL(call), .handler = (function), .tests = {ARG_HAS_ANY(flags, WRITING_BITS)}}
/* clang-format on */

static const struct trap rows[] = {
    /* O_WRONLY and O_RDWR need Landlock's write right. O_RDONLY with O_TRUNC does not, nor
     * does the fourth access mode, so the tag counts for neither. */
    {SYSCALL(openat), .when = WHEN_TAG_WRITES,
     .tests = {TAGGED, ARG_MASKED_IS(2, ACCESS_BITS, O_WRONLY)}},
    {SYSCALL(openat), .when = WHEN_TAG_WRITES,
     .tests = {TAGGED, ARG_MASKED_IS(2, ACCESS_BITS, O_RDWR)}},
    {SYSCALL(openat), .when = WHEN_TAG_READS, .tests = {TAGGED, ARG_HAS_NONE(2, WRITING_BITS)}},
    OPENS(openat, 2, handle_openat),
    {SYSCALL(openat2), .handler = handle_openat2},
    TAGGABLE(mkdirat, handle_mkdirat),
    TAGGABLE(mknodat, handle_mknodat),
    TAGGABLE(symlinkat, handle_symlinkat),
    TAGGABLE(linkat, handle_linkat),
    TAGGABLE(unlinkat, handle_unlinkat),
    TAGGABLE(renameat2, handle_renameat),
    {SYSCALL(renameat), .handler = handle_renameat},
#ifdef SYS_open
    OPENS(open, 1, handle_open),
    {SYSCALL(creat), .handler = handle_creat},
    {SYSCALL(mkdir), .handler = handle_mkdir},
    {SYSCALL(mknod), .handler = handle_mknod},
    {SYSCALL(symlink), .handler = handle_symlink},
    {SYSCALL(link), .handler = handle_link},
    {SYSCALL(unlink), .handler = handle_unlink},
    {SYSCALL(rmdir), .handler = handle_unlink},
    {SYSCALL(rename), .handler = handle_rename},
#endif
};

const struct trap_table file_traps = {rows, ARRAY_LENGTH(rows)};
