#include "kernels/cuda/pinned.h"

enum { FEWEST_BITS = 16, MOST_BITS = 28 };

_Static_assert(GW_MOST_PINNED == 1 << MOST_BITS, "each size has a class");

typedef STAILQ_HEAD(oldest_first, gw_pinned) oldest_first;

typedef struct cache {
    pthread_mutex_t lock;
    oldest_first classes[MOST_BITS + 1];
    size_t counts[MOST_BITS + 1], cached_bytes;
    atomic_size_t all_bytes;
} cache;

static cache caches[GW_MAX_GPUS];

static cache *cache_of(const gw_gpu *gpu)
{
    return &caches[gw_gpu_number(gpu->device)];
}

/* With the lock held. */
static gw_pinned *pop(cache *self, unsigned bits)
{
    gw_pinned *oldest = STAILQ_FIRST(&self->classes[bits]);
    STAILQ_REMOVE_HEAD(&self->classes[bits], in_class);
    self->counts[bits]--;
    self->cached_bytes -= (size_t)1 << bits;
    return oldest;
}

static void await_last_use(gw_gpu *gpu, const gw_pinned *block)
{
    if (block->last_use)
        GW_GPU_DO(gpu, NULL, check, block->last_use, true);
}

static gw_pinned *create(gw_gpu *gpu, unsigned bits)
{
    gw_pinned *made = calloc(1, sizeof *made);
    void *bytes;
    if (!made ||
        gpu->cuda->allocate(gpu->handle, true, (size_t)1 << bits, &bytes) != GW_CUDA_DONE) {
        free(made);
        return NULL;
    }
    made->bytes = bytes;
    made->size_bits = bits;
    cache_of(gpu)->all_bytes += (size_t)1 << bits;
    return made;
}

gw_pinned *gw_pinned_take(gw_gpu *gpu, size_t size)
{
    if (size > GW_MOST_PINNED)
        return NULL;
    unsigned bits = FEWEST_BITS;
    while ((size_t)1 << bits < size)
        bits++;
    cache *self = cache_of(gpu);
    pthread_mutex_lock(&self->lock);
    gw_pinned *block = STAILQ_FIRST(&self->classes[bits]);
    bool is_busy = block && block->last_use &&
                   gpu->cuda->check(gpu->handle, block->last_use, false) == GW_CUDA_PENDING;
    block = block && (!is_busy || self->counts[bits] << bits >= GW_MOST_PINNED) ? pop(self, bits)
                                                                                : NULL;
    pthread_mutex_unlock(&self->lock);
    if (block)
        await_last_use(gpu, block);
    return block ? block : create(gpu, bits);
}

void gw_pinned_return(gw_gpu *gpu, gw_pinned *block, gw_cuda_queue queue)
{
    GW_GPU_DO(gpu, NULL, mark, queue, &block->last_use);
    cache *self = cache_of(gpu);
    oldest_first *class = &self->classes[block->size_bits];
    pthread_mutex_lock(&self->lock);
    if (STAILQ_EMPTY(class))
        STAILQ_INIT(class);
    STAILQ_INSERT_TAIL(class, block, in_class);
    self->counts[block->size_bits]++;
    self->cached_bytes += (size_t)1 << block->size_bits;
    pthread_mutex_unlock(&self->lock);
}

void gw_pinned_trim(gw_gpu *gpu, size_t most_bytes)
{
    cache *self = cache_of(gpu);
    if (pthread_rwlock_trywrlock(&gpu->freeing) != 0)
        return;
    pthread_mutex_lock(&self->lock);
    for (unsigned bits = MOST_BITS; bits >= FEWEST_BITS && self->cached_bytes > most_bytes;) {
        if (STAILQ_EMPTY(&self->classes[bits])) {
            bits--;
            continue;
        }
        gw_pinned *block = pop(self, bits);
        pthread_mutex_unlock(&self->lock);
        await_last_use(gpu, block);
        GW_GPU_DO(gpu, NULL, release, true, block->bytes);
        gpu->cuda->forget(gpu->handle, block->last_use);
        self->all_bytes -= (size_t)1 << bits;
        free(block);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    pthread_rwlock_unlock(&gpu->freeing);
}

size_t gw_pinned_bytes(const gw_gpu *gpu)
{
    return cache_of(gpu)->all_bytes;
}
