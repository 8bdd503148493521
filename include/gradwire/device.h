/* Tensors on GPUs. PROVISIONAL: none of this has run on a real GPU, so these names, and `.device`
 * in the options of nodes and scopes, may still change. See docs/gpu.md.
 *
 * A device is "cpu", "cuda:N", or "cuda" for this process's own GPU. An op runs on the GPU that its
 * operands are on, and copies there any that are on the CPU. Two GPUs in one op are an error.
 *
 * Threads: work on a GPU is queued, and runs in the order in which the process's threads asked for
 * it. Whatever reads, sends or frees a tensor waits as long as it must.
 * Errors: a GPU that is not there is GW_ERR_NOT_FOUND, with what is missing. A GPU's own failure
 * may show at a later call than its cause, and then at every use of that GPU. */
#ifndef GRADWIRE_DEVICE_H
#define GRADWIRE_DEVICE_H

#include <gradwire/node.h>

#define GW_MAX_GPUS 64

/* 0 if none can be used, and gw_last_error then says why. */
GW_API int gw_gpu_count(void);

/* "cpu", "meta" or "cuda:N", of a dense or sparse tensor. Valid until the scope ends. */
GW_API const char *gw_device_of(gw_scope *scope, const gw_value *tensor);

/* The value with each of its tensors, at any depth, on that device. Those that are there already
 * are not copied, and a sparse one's indices stay on the CPU. Gradients pass through dense ones. */
GW_API gw_value *gw_to_device(gw_scope *scope, gw_value *value, const char *device);
/* The same to the CPU, with f16 and bf16 made f32. */
GW_API gw_value *gw_to_cpu_widened(gw_scope *scope, gw_value *value);

/* `devices` is a list of their names. These give a list with an item for each: all of the value, or
 * an even share of x along `dim`. Gradients pass through these and the next. */
GW_API gw_value *gw_broadcast_to_devices(gw_scope *scope, gw_value *value, gw_value *devices);
GW_API gw_value *gw_scatter_to_devices(gw_scope *scope, gw_value *x, int dim, gw_value *devices);
/* Joins a list of tensors along `dim`, on one device. */
GW_API gw_value *gw_gather_to_device(gw_scope *scope, gw_value *parts, int dim, const char *device);

/* A tensor that leaves a GPU in a message arrives on the `.device` of the node that is called, or
 * of the scope that made the call, unless the two nodes are one. This overrides that for what comes
 * from `theirs`, which is "cuda:N" on the node of that name.
 * Threads: only before gw_node_join. */
GW_API gw_status gw_node_map_device(gw_node *node, const char *peer, const char *theirs,
                                    const char *ours);

/* The rest take a GPU's name, or NULL for the scope's. */

/* Until all the work that has been asked of it is done. Only timing needs this. */
GW_API void gw_gpu_wait(gw_scope *scope, const char *device);

/* Lets its f32 matrix products round their inputs to TF32's 10 bits, which is quicker. They do not
 * at first, unless GRADWIRE_TF32 is 1. */
GW_API void gw_gpu_allow_tf32(gw_scope *scope, const char *device, bool is_allowed);

/* A map, to which later versions may add:
 *   "used_bytes", "peak_used_bytes"  that tensors have asked for
 *   "reserved_bytes"                 that this process has taken for them, with the cache
 *   "cached_bytes"                   that no tensor has now
 *   "requests", "cache_hits"         so far
 *   "pinned_bytes"                   of the host's memory, for copies
 *   "free_bytes", "total_bytes"      of the whole GPU */
GW_API gw_value *gw_gpu_memory(gw_scope *scope, const char *device);

/* A list with a map for each block of that memory: "address", "bytes", "used_bytes", which is 0 in
 * the cache, and the "label" of the scope that last took it. */
GW_API gw_value *gw_gpu_snapshot(gw_scope *scope, const char *device);

/* Gives the cached blocks back to the driver, as happens anyway when memory is short. */
GW_API void gw_gpu_empty_cache(gw_scope *scope, const char *device);

/* `stream` is the cudaStream_t that does the GPU's work. A block is used in that stream's order,
 * as with cudaMallocAsync and cudaFreeAsync: queued work may still read one that is released.
 * Threads: both are called on any thread, and must not wait for one, or use the library. */
typedef struct gw_gpu_allocator {
    size_t size;
    /* Aligned to 256 bytes, or NULL if there is no room. */
    void *(*allocate)(size_t bytes, int gpu, void *stream, void *data);
    void (*release)(void *block, size_t bytes, int gpu, void *stream, void *data);
    void *data;
} gw_gpu_allocator;

#define GW_GPU_ALLOCATOR(...) ((gw_gpu_allocator){.size = sizeof(gw_gpu_allocator), __VA_ARGS__})

/* From now on, in place of the library's cache; NULL brings that back. Each block returns to the
 * allocator that gave it, so `data` must outlast those. */
GW_API void gw_gpu_set_allocator(gw_scope *scope, const char *device,
                                 const gw_gpu_allocator *allocator);

#endif
