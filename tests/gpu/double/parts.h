/* What the double's files share. All but the first three need the lock. */
#pragma once

#include "kernels/cuda/plugin/parts.h"
#include "tests/gpu/double/control.h"

extern gpu_double_control gpu_double;

_Noreturn void double_fault(const char *format, ...) GW_PRINTF(1, 2);
/* Counts a call, and says whether it is the one to fail. */
bool double_fails(const char *call);

/* For a call in which the real library starts threads. */
void double_expect_no_signals(void);

void double_lock(void);
/* Returns the status. */
cudaError_t double_unlock(cudaError_t status);
/* Takes the lock for a call that the thread's GPU may fail, now or for good. */
cudaError_t double_enter(const char *call);
int double_current_gpu(void);

/* An address on a GPU is a block's number and an offset, under a bit that no host address has. */
enum { DOUBLE_OFFSET_BITS = 35, DOUBLE_BLOCKS = 1 << 19 };
#define DOUBLE_MARK ((uintptr_t)DOUBLE_BLOCKS << DOUBLE_OFFSET_BITS)

typedef struct double_block {
    char *bytes; /* NULL if it is free */
    size_t size;
    int gpu;
} double_block;

extern double_block double_blocks[DOUBLE_BLOCKS];

static inline bool double_is_on_gpu(const void *address)
{
    return (uintptr_t)address / DOUBLE_MARK == 1;
}

/* Where those bytes really are. They must all be in one block of that GPU. */
static inline void *double_reach(int gpu, const void *address, size_t offset, size_t size)
{
    const double_block *block =
        &double_blocks[((uintptr_t)address >> DOUBLE_OFFSET_BITS) % DOUBLE_BLOCKS];
    size_t first = ((uintptr_t)address & (((uintptr_t)1 << DOUBLE_OFFSET_BITS) - 1)) + offset;
    if (!double_is_on_gpu(address) || !block->bytes || block->gpu != gpu || first > block->size ||
        size > block->size - first)
        double_fault("%zu bytes at %p + %zu are in no block of GPU %d", size, address, offset, gpu);
    return block->bytes + first;
}

/* False if it cannot finish yet, and it is then run again. */
typedef bool double_work(int gpu, void *data);

/* Returns zeroed room for the work's data. The stream must be of the thread's GPU. */
void *double_queue(cudaStream_t stream, double_work *work, size_t size);
int double_gpu_of(cudaStream_t stream);
