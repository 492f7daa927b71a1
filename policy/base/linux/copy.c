#include <sys/sendfile.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"

int copy_contents(int from, int to, size_t limit)
{
    for (off_t offset = 0; (size_t)offset <= limit;) {
        const ssize_t count = OR_ERRNO(sendfile(to, from, &offset, (size_t)1 << 20));
        if (count <= 0 && count != -EINTR)
            return (int)count;
    }
    return -EFBIG;
}
