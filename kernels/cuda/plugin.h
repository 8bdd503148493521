/* All that the library asks of the plugin, which alone links CUDA, cuBLAS and NCCL. The two must be
 * of one build. Every function is safe from any thread. */
#pragma once

#include "kernels/cuda/launch.h"

#include <gradwire/group.h>

#define GW_CUDA_PLUGIN_FILE "libgradwire-cuda.so"
#define GW_CUDA_PLUGIN_SYMBOL "gw_cuda_plugin_table"

typedef enum gw_cuda_result {
    GW_CUDA_DONE,
    GW_CUDA_PENDING,
    GW_CUDA_NO_MEMORY,
    GW_CUDA_REFUSED, /* and the GPU is as it was */
    GW_CUDA_FAILED   /* and nothing on the GPU can be trusted */
} gw_cuda_result;

typedef struct gw_cuda_device gw_cuda_device;
typedef struct gw_cuda_event gw_cuda_event;
typedef struct gw_cuda_ranks gw_cuda_ranks;

/* A GPU's streams. Neither waits for the other unless it is told to. */
typedef enum gw_cuda_queue { GW_CUDA_WORK, GW_CUDA_DOWNLOADS, GW_CUDA_QUEUES } gw_cuda_queue;

/* So many matrices, `step` elements apart. A flipped one lies column by column. */
typedef struct gw_cuda_matrices {
    const void *first;
    int64_t leading_stride, step;
    bool is_flipped;
} gw_cuda_matrices;

/* out = a * b, or out += a * b. `out` is contiguous, and no size is 0. */
typedef struct gw_cuda_product {
    gw_dtype dtype;
    int64_t count, rows, depth, columns;
    gw_cuda_matrices a, b;
    void *out;
    bool adds, allows_tf32;
} gw_cuda_product;

typedef enum gw_cuda_verb {
    GW_CUDA_ALL_REDUCE,
    GW_CUDA_REDUCE,
    GW_CUDA_BROADCAST,
    GW_CUDA_SEND,
    GW_CUDA_RECEIVE
} gw_cuda_verb;

/* One of NCCL's calls. `rank` is the root or the peer. An average is only summed. */
typedef struct gw_cuda_exchange {
    gw_cuda_verb verb;
    const void *from;
    void *to;
    size_t count;
    gw_dtype dtype;
    gw_reducer reducer;
    int rank;
} gw_cuda_exchange;

enum { GW_CUDA_ID_BYTES = 128, GW_CUDA_IDENTITY_BYTES = 16 };

typedef struct gw_cuda_plugin {
    const char *version;
    size_t size;
    /* Of this thread's last result that was neither done nor pending. */
    const char *(*explain)(void);

    gw_cuda_result (*count)(int *count);
    /* It stays open for good. No other GPU anywhere has its identity. */
    gw_cuda_result (*open)(int number, gw_cuda_device **device,
                           char identity[GW_CUDA_IDENTITY_BYTES]);
    void *(*stream)(gw_cuda_device *device);
    gw_cuda_result (*measure)(gw_cuda_device *device, size_t *free_bytes, size_t *total_bytes);

    /* Of the GPU's memory, or pinned memory of the host's. No queued work may use what is freed. */
    gw_cuda_result (*allocate)(gw_cuda_device *device, bool is_pinned, size_t size, void **block);
    gw_cuda_result (*release)(gw_cuda_device *device, bool is_pinned, void *block);

    /* Either end may be the host's. Memory that is not pinned may hold the caller up. */
    gw_cuda_result (*copy)(gw_cuda_device *device, gw_cuda_queue queue, void *to, const void *from,
                           size_t size);
    gw_cuda_result (*copy_between)(gw_cuda_device *device, void *to, gw_cuda_device *other,
                                   const void *from, size_t size);

    /* Has the event, which it makes if that is NULL, stand for all that is queued so far. */
    gw_cuda_result (*mark)(gw_cuda_device *device, gw_cuda_queue queue, gw_cuda_event **event);
    gw_cuda_result (*check)(gw_cuda_device *device, gw_cuda_event *event, bool waits);
    /* Later work waits for the event as it is now, which may be another GPU's. */
    gw_cuda_result (*follow)(gw_cuda_device *device, gw_cuda_event *event);
    void (*forget)(gw_cuda_device *device, gw_cuda_event *event);

    gw_cuda_result (*launch)(gw_cuda_device *device, gw_cuda_entry entry, const void *arguments,
                             size_t items, unsigned lanes);
    gw_cuda_result (*multiply)(gw_cuda_device *device, const gw_cuda_product *product);

    /* These four wait for no other rank. After `join` and `exchange`, `poll` is pending until that
     * is done. An exchange comes after the work that is queued so far. */
    gw_cuda_result (*make_id)(gw_cuda_device *device, char id[GW_CUDA_ID_BYTES]);
    gw_cuda_result (*join)(gw_cuda_device *device, const char id[GW_CUDA_ID_BYTES], int rank,
                           int size, gw_cuda_ranks **ranks);
    gw_cuda_result (*exchange)(gw_cuda_ranks *ranks, const gw_cuda_exchange *calls, size_t count);
    gw_cuda_result (*poll)(gw_cuda_ranks *ranks);
    /* It frees them. Nothing uses an exchange's memory after this. */
    void (*abort)(gw_cuda_ranks *ranks);
} gw_cuda_plugin;
