/* Scope-based clean-up. TAKE_* move ownership out of a variable that has one of these. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static inline void cleanup_free(void *pointer)
{
    free(*(void **)pointer);
}

static inline void cleanup_close(const int *fd)
{
    if (*fd >= 0) {
        const int saved = errno;
        close(*fd);
        errno = saved;
    }
}

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(cleanup_free)
#define AUTO_CLOSE CLEANUP(cleanup_close)

#define TAKE(variable, empty)                    \
    ({                                           \
        __typeof__(variable) taken = (variable); \
        (variable) = (empty);                    \
        taken;                                   \
    })
#define TAKE_POINTER(pointer) TAKE(pointer, NULL)
#define TAKE_FD(fd) TAKE(fd, -1)

/* Turns libc's "-1 and errno" into a negative errno. */
#define OR_ERRNO(call)                      \
    ({                                      \
        const __auto_type outcome = (call); \
        outcome < 0 ? -errno : outcome;     \
    })

/* Repeats a libc call that a signal interrupts. */
#define UNINTERRUPTED(call)                              \
    ({                                                   \
        long attempt;                                    \
        while ((attempt = (call)) < 0 && errno == EINTR) \
            ;                                            \
        attempt;                                         \
    })

/* Leaves the function with `call`'s result if that is a negative errno. */
#define RETURN_IF_ERROR(call)                \
    ({                                       \
        const __auto_type returned = (call); \
        if (returned < 0)                    \
            return returned;                 \
    })
