#include "tools/monitor/files/served.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"

bool served_open(struct call *call, const char *path, struct verdict verdict, int flags,
                 long *result)
{
    const struct strings *served = &call->session->policy->broker.served;
    size_t i = 0;
    while (i < served->count && strcmp(served->items[i], path) != 0)
        i += 3;
    if (i >= served->count || verdict.allowed || !(call->session->facts & WHEN_ENFORCING) ||
        (verdict.rule && !(verdict.rule->flags & RULE_PRESET)))
        return false;
    const char *text = served->items[i + 1], *notice = served->items[i + 2];
    if (*notice)
        session_notice(call->session, "%s", notice);
    AUTO_CLOSE const int copy = OR_ERRNO(memfd_create("settings", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    *result = copy < 0 ? copy : write_all(copy, text, strlen(text))
        ?: OR_ERRNO(fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW))
        ?: OR_ERRNO(lseek(copy, 0, SEEK_SET)) ?: call_return_fd(call, copy, flags & O_CLOEXEC);
    return true;
}
