#include "shim/scratch.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "policy/base/text.h"

#define BLOCK_SIZE ((size_t)32 * 1024)

/* Blocks that are not in use. Whoever swaps one out owns it, so nobody ever waits. */
static void *_Atomic spare_blocks[4];

struct scratch scratch_take(size_t size)
{
    if (size <= BLOCK_SIZE) {
        size = BLOCK_SIZE;
        for (size_t i = 0; i < ARRAY_LENGTH(spare_blocks); i++) {
            void *block = atomic_exchange(&spare_blocks[i], NULL);
            if (block)
                return (struct scratch){block, size};
        }
    }
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return (struct scratch){block == MAP_FAILED ? NULL : block, size};
}

void scratch_done(struct scratch *scratch)
{
    if (!scratch->data)
        return;
    for (size_t i = 0; scratch->size == BLOCK_SIZE && i < ARRAY_LENGTH(spare_blocks); i++) {
        void *none = NULL;
        if (atomic_compare_exchange_strong(&spare_blocks[i], &none, scratch->data))
            return;
    }
    munmap(scratch->data, scratch->size);
}
