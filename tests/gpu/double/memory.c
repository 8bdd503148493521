/* Blocks and copies. Freeing waits for nothing, so work that still needs the block faults. */
#include "tests/gpu/double/parts.h"

#include <search.h>
#include <stdlib.h>

enum { JUNK = 0xFF, MOST_GPUS = 32 }; /* a NaN in every floating-point type */

double_block double_blocks[DOUBLE_BLOCKS];
static size_t last_number, taken[MOST_GPUS];
static void *pinned; /* a tree of blocks */

static char *junk(size_t size)
{
    char *bytes = malloc(size);
    if (!bytes)
        double_fault("there is no room for %zu bytes", size);
    return memset(bytes, JUNK, size);
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    cudaError_t status = double_enter(__func__);
    int gpu = double_current_gpu();
    if (status == cudaSuccess && taken[gpu] + size > gpu_double.capacity)
        status = cudaErrorMemoryAllocation;
    if (status != cudaSuccess)
        return double_unlock(status);
    do
        last_number = (last_number + 1) % DOUBLE_BLOCKS;
    while (double_blocks[last_number].bytes);
    double_blocks[last_number] = (double_block){junk(size), size, gpu};
    taken[gpu] += size;
    gpu_double.blocks++;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    *devPtr = (void *)(DOUBLE_MARK | last_number << DOUBLE_OFFSET_BITS);
    return double_unlock(status);
}

cudaError_t cudaFree(void *devPtr)
{
    cudaError_t status = double_enter(__func__);
    double_block *block = &double_blocks[((uintptr_t)devPtr >> DOUBLE_OFFSET_BITS) % DOUBLE_BLOCKS];
    double_reach(double_current_gpu(), devPtr, 0, block->size);
    taken[block->gpu] -= block->size;
    free(block->bytes);
    block->bytes = NULL;
    gpu_double.blocks--;
    return double_unlock(status);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    cudaError_t status = double_enter(__func__);
    size_t used = taken[double_current_gpu()];
    *total = gpu_double.capacity;
    *free = used < *total ? *total - used : 0;
    return double_unlock(status);
}

static int by_place(const void *left, const void *right)
{
    const double_block *a = left;
    const double_block *b = right;
    if ((uintptr_t)a->bytes + a->size <= (uintptr_t)b->bytes)
        return -1;
    return (uintptr_t)b->bytes + b->size <= (uintptr_t)a->bytes;
}

static double_block *pinned_at(const void *address)
{
    double_block **found =
        tfind(&(double_block){.bytes = (char *)address, .size = 1}, &pinned, by_place);
    return found ? *found : NULL;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned int flags)
{
    (void)flags;
    cudaError_t status = double_enter(__func__);
    if (status != cudaSuccess)
        return double_unlock(status);
    double_block *block = (double_block *)junk(sizeof *block);
    *block = (double_block){.bytes = *pHost = junk(size), .size = size};
    tsearch(block, &pinned, by_place);
    gpu_double.pinned_blocks++;
    return double_unlock(status);
}

cudaError_t cudaFreeHost(void *ptr)
{
    cudaError_t status = double_enter(__func__);
    double_block *block = pinned_at(ptr);
    if (!block || block->bytes != ptr)
        double_fault("%p is no pinned block", ptr);
    tdelete(block, &pinned, by_place);
    free(block->bytes);
    free(block);
    gpu_double.pinned_blocks--;
    return double_unlock(status);
}

typedef struct copying {
    void *to;
    const void *from;
    size_t size;
    int source_gpu;
    bool is_pinned;
    char kept[]; /* what came from memory that is not */
} copying;

static bool copy(int gpu, void *data)
{
    const copying *job = data;
    bool is_upload = !double_is_on_gpu(job->from);
    bool is_download = !double_is_on_gpu(job->to);
    if (job->is_pinned && !pinned_at(is_upload ? job->from : job->to))
        double_fault("pinned memory was freed before a copy was done with it");
    memcpy(is_download ? job->to : double_reach(gpu, job->to, 0, job->size),
           is_upload ? job->from : double_reach(job->source_gpu, job->from, 0, job->size),
           job->size);
    gpu_double.uploaded += is_upload ? job->size : 0;
    gpu_double.downloaded += is_download ? job->size : 0;
    gpu_double.unpinned += (is_upload || is_download) && !job->is_pinned ? job->size : 0;
    return true;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    cudaError_t status = double_enter(__func__);
    if (kind != cudaMemcpyDefault || (!double_is_on_gpu(dst) && !double_is_on_gpu(src)))
        double_fault("neither end of a copy is on a GPU");
    if (status != cudaSuccess)
        return double_unlock(status);
    bool is_pinned = pinned_at(double_is_on_gpu(src) ? dst : src);
    size_t kept = !double_is_on_gpu(src) && !is_pinned ? count : 0;
    copying *job = double_queue(stream, copy, sizeof *job + kept);
    *job = (copying){dst, src, count, double_gpu_of(stream), is_pinned};
    if (kept)
        job->from = memcpy(job->kept, src, kept);
    return double_unlock(status);
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice,
                                size_t count, cudaStream_t stream)
{
    cudaError_t status = double_enter(__func__);
    double_reach(dstDevice, dst, 0, count);
    if (status == cudaSuccess)
        *(copying *)double_queue(stream, copy, sizeof(copying)) =
            (copying){dst, src, count, srcDevice, false};
    return double_unlock(status);
}
