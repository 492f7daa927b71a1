/* Hooks for the calls that make, move and remove names. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "shim/hook.h"
#include "shim/hooks/shared.h"

int guarded_change(struct name_change change)
{
    return (int)ANSWER(check_name_change(&change) ?: system_change_name(&change));
}

HOOK(int, mkdir, const char *path, mode_t mode)
{
    return CHANGE("mkdir", NAME_MKDIR, AT_FDCWD, path, .mode = mode);
}

HOOK(int, mkdirat, int directory, const char *path, mode_t mode)
{
    return CHANGE("mkdirat", NAME_MKDIR, directory, path, .mode = mode);
}

HOOK(int, mkfifo, const char *path, mode_t mode)
{
    return CHANGE("mkfifo", NAME_MKNOD, AT_FDCWD, path, .mode = mode | S_IFIFO);
}

HOOK(int, mknod, const char *path, mode_t mode, dev_t device)
{
    return CHANGE("mknod", NAME_MKNOD, AT_FDCWD, path, .mode = mode, .device = device);
}

HOOK(int, symlink, const char *content, const char *path)
{
    return CHANGE("symlink", NAME_SYMLINK, AT_FDCWD, path, .source = content);
}

HOOK(int, symlinkat, const char *content, int directory, const char *path)
{
    return CHANGE("symlinkat", NAME_SYMLINK, directory, path, .source = content);
}

HOOK(int, link, const char *source, const char *path)
{
    return CHANGE("link", NAME_LINK, AT_FDCWD, path, .source_directory = AT_FDCWD, .source = source,
                  .flags = PLAIN_LINK_FLAGS);
}

HOOK(int, linkat, int from, const char *source, int directory, const char *path, int flags)
{
    return CHANGE("linkat", NAME_LINK, directory, path, .source_directory = from, .source = source,
                  .flags = flags);
}

HOOK(int, rename, const char *source, const char *path)
{
    return CHANGE("rename", NAME_RENAME, AT_FDCWD, path, .source_directory = AT_FDCWD,
                  .source = source);
}

HOOK(int, renameat, int from, const char *source, int directory, const char *path)
{
    return CHANGE("renameat", NAME_RENAME, directory, path, .source_directory = from,
                  .source = source);
}

HOOK(int, unlink, const char *path)
{
    return CHANGE("unlink", NAME_UNLINK, AT_FDCWD, path, .flags = 0);
}

HOOK(int, unlinkat, int directory, const char *path, int flags)
{
    return CHANGE("unlinkat", NAME_UNLINK, directory, path, .flags = flags);
}

HOOK(int, rmdir, const char *path)
{
    return CHANGE("rmdir", NAME_UNLINK, AT_FDCWD, path, .flags = AT_REMOVEDIR);
}

HOOK(int, remove, const char *path)
{
    return FORWARD(check_path("remove", AT_FDCWD, path, USE_REMOVE), REAL(remove)(path));
}
