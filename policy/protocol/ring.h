/* The trace ring: memory that every traced process shares with the monitor.
 *
 * A producer takes a ticket and claims the slot that it points at. If that slot is busy it makes an
 * untagged call instead, which the monitor sees. The monitor looks at every slot and waits for
 * none, so a producer that is killed midway costs one slot and stalls nothing. */
#pragma once

#include <stdint.h>

#define RING_SLOTS 8192u
#define RING_SLOT_SIZE 512

enum ring_slot_state {
    RING_FREE,
    RING_CLAIMED,
    RING_READY,
};

/* A successful open for reading. */
struct ring_slot {
    uint64_t nanoseconds; /* CLOCK_MONOTONIC */
    int32_t pid;
    int32_t parent;
    uint8_t directory;
    char call[15];
    char strings[RING_SLOT_SIZE - 32]; /* the program, then the resolved path; each ends with NUL */
};

struct ring {
    _Atomic uint32_t next_ticket;
    _Alignas(64) _Atomic uint8_t states[RING_SLOTS]; /* enum ring_slot_state */
    _Alignas(RING_SLOT_SIZE) struct ring_slot slots[RING_SLOTS];
};
