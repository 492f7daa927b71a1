/* The producer's end of the trace ring (policy/match/ring.h). */
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "policy/match/ring.h"
#include "policy/match/text.h"
#include "shim/linux/helper.h"
#include "shim/scratch.h"

/* Mapping the ring costs about as much as this many visits to the helper. */
#define OPENS_BEFORE_RING 4

struct producer {
    struct ring *ring;
    size_t program_size;
    char program[RING_SLOT_SIZE / 2];
};

static struct producer *_Atomic producer;
static _Atomic unsigned opens_seen;

/* Only one thread gets here, once. If it fails, every open goes through the helper. */
static void start_producer(void)
{
    CLEANUP(scratch_done) struct scratch memory = scratch_take(sizeof(struct producer));
    struct producer *made = memory.data;
    const int length = made ? system_program(made->program, sizeof(made->program)) : -ENOMEM;
    if (length < 0)
        return;
    made->program_size = (size_t)length + 1;
    AUTO_CLOSE const int fd = (int)helper_request(LINK_GET_RING, 0, 0, 0);
    made->ring = mmap(NULL, sizeof(struct ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (made->ring != MAP_FAILED)
        producer = TAKE_POINTER(memory.data);
}

/* Returns false if the path does not fit, or `fd` has none. */
static bool fill_slot(struct ring_slot *slot, const struct producer *self,
                      const struct open_request *request, int fd)
{
    char *path = slot->strings + self->program_size;
    if (system_fd_path(fd, path, sizeof(slot->strings) - self->program_size) < 0 || *path != '/')
        return false;
    memcpy(slot->strings, self->program, self->program_size);
    struct text call = TEXT_IN(slot->call);
    text_add(&call, request->call);

    struct stat status;
    slot->directory =
        request->flags & O_DIRECTORY || (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode));
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    slot->nanoseconds = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    slot->pid = getpid();
    slot->parent = getppid();
    return true;
}

bool trace_open(const struct open_request *request, long *result)
{
    if (!producer && ++opens_seen == OPENS_BEFORE_RING)
        start_producer();
    const struct producer *self = producer;
    if (!self)
        return false;
    const uint32_t index = self->ring->next_ticket++ % RING_SLOTS;
    _Atomic uint8_t *state = &self->ring->states[index];
    uint8_t expected = RING_FREE;
    if (!atomic_compare_exchange_strong(state, &expected, RING_CLAIMED))
        return false;

    *result = raw_open(request, LINK_TAG);
    const int fd = (int)*result;
    const bool filled = fd >= 0 && fill_slot(&self->ring->slots[index], self, request, fd);
    atomic_store_explicit(state, filled ? RING_READY : RING_FREE, memory_order_release);
    /* A second open of a FIFO could wait for a writer that has left. */
    if (filled || fd < 0 || system_open_blocks(request))
        return true;
    close(fd);
    return false;
}
