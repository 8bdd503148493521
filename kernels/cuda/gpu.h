/* Loading the plugin, and this process's GPUs. Each is opened on first use, and stays open. */
#pragma once

#include "kernels/cuda/plugin.h"
#include "kernels/tensor.h"

typedef struct gw_gpu {
    gw_device device;
    const gw_cuda_plugin *cuda;
    gw_cuda_device *handle;
    char identity[GW_CUDA_IDENTITY_BYTES];
    /* Freeing waits for the whole GPU, and may stop the thread that would abort a collective. So
     * collectives hold this to read, and whoever frees holds it to write. */
    pthread_rwlock_t freeing;
    atomic_bool allows_tf32;
    atomic_bool has_failed;
    char failure[256]; /* fixed once it has */
} gw_gpu;

/* 0, with what is missing. */
int gw_gpus_count(gw_error *error);

gw_gpu *gw_gpu_open(gw_device device, gw_error *error);
/* One that is open, as any is that has a tensor. */
gw_gpu *gw_gpu_at(gw_device device);
/* For the public functions, where NULL is the scope's. */
gw_gpu *gw_gpu_named(gw_scope *scope, const char *name);

/* Whether the plugin's call was done, on a GPU that is sound. A failure that no caller will hear
 * of needs only a NULL error, since the GPU keeps it. */
bool gw_gpu_check(gw_gpu *gpu, gw_cuda_result result, gw_error *error);
#define GW_GPU_DO(gpu, error, function, ...)                                                       \
    gw_gpu_check(gpu, (gpu)->cuda->function((gpu)->handle, __VA_ARGS__), error)

/* Fails it for good, unless it has failed already. */
void gw_gpu_give_up(gw_gpu *gpu, const char *why);

/* Until all that is in that queue now is done. */
bool gw_gpu_finish(gw_gpu *gpu, gw_cuda_queue queue, gw_error *error);
