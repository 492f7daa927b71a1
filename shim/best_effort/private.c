#include "shim/best_effort/report.h"

#include <fcntl.h>

#include "policy/base/cleanup.h"
#include "policy/base/text.h"
#include "shim/state.h"
#include "shim/system.h"

int private_open(const char *name, int flags)
{
    char path[SHIM_ONLY_DIRECTORY_SIZE + 96];
    struct text text = TEXT_IN(path);
    TEXT_ADD(&text, shim.directory, "/", name);
    return text.truncated ? -ENAMETOOLONG : system_open_plain(path, flags, 0600);
}

bool private_exists(const char *name)
{
    AUTO_CLOSE const int fd = private_open(name, O_RDONLY);
    return fd >= 0;
}

void private_append(const char *name, const void *data, size_t size)
{
    AUTO_CLOSE const int fd = private_open(name, O_WRONLY | O_CREAT | O_APPEND);
    if (fd >= 0)
        (void)!write(fd, data, size);
}

uint64_t fingerprint(uint64_t seed, const char *string)
{
    uint64_t hash = 0xcbf29ce484222325u ^ seed << 8;
    for (; *string; string++)
        hash = (hash ^ (unsigned char)*string) * 0x100000001b3u;
    return hash;
}
