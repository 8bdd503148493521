/* Pinned memory of the host's, which a GPU copies to and from while the CPU goes on. It is cached,
 * since pinning takes longer than the copy. */
#pragma once

#include "kernels/cuda/gpu.h"

#include <sys/queue.h>

enum {
    GW_MOST_PINNED = 256 << 20, /* in one block, and in the cache's blocks of one size */
    GW_MOST_PINNED_CACHED = 1 << 30
};

typedef struct gw_pinned {
    STAILQ_ENTRY(gw_pinned) in_class;
    char *bytes;
    unsigned size_bits;
    gw_cuda_event *last_use; /* NULL before any */
} gw_pinned;

/* One that no copy uses. NULL if there is none to be had, which is no error. */
gw_pinned *gw_pinned_take(gw_gpu *gpu, size_t size);
/* What is in that queue now may still use it. This never waits. */
void gw_pinned_return(gw_gpu *gpu, gw_pinned *block, gw_cuda_queue queue);

/* Frees cached blocks down to so many bytes. It waits for the whole GPU, and does nothing in a
 * collective. */
void gw_pinned_trim(gw_gpu *gpu, size_t most_bytes);
size_t gw_pinned_bytes(const gw_gpu *gpu);
