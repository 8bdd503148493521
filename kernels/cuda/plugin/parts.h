/* What the plugin's files share. */
#pragma once

#include "kernels/cuda/plugin.h"

#include <cuda_runtime_api.h>
#include <pthread.h>

struct gw_cuda_device {
    int number;
    cudaStream_t queues[GW_CUDA_QUEUES];
    pthread_mutex_t blas_lock, nccl_lock; /* neither library takes two threads at once */
    struct cublasContext *blas;           /* made on first use */
};

/* For cudaLaunchKernel. Each takes its arguments, the number of items and the log of the lanes. */
extern const void *const gw_cuda_kernels[GW_CUDA_ENTRY_COUNT];

/* Keeps the text for `explain`, and returns the result. */
gw_cuda_result gw_cuda_report(gw_cuda_result result, const char *format, ...) GW_PRINTF(2, 3);
gw_cuda_result gw_cuda_judge(cudaError_t status, const char *call);

/* Returns from the function unless the call is done. */
#define GW_CUDA_TRY(function, ...)                                                                 \
    do {                                                                                           \
        gw_cuda_result tried = gw_cuda_judge(function(__VA_ARGS__), #function);                    \
        if (tried != GW_CUDA_DONE)                                                                 \
            return tried;                                                                          \
    } while (0)

gw_cuda_result gw_cuda_multiply(gw_cuda_device *device, const gw_cuda_product *product);

gw_cuda_result gw_cuda_make_id(gw_cuda_device *device, char id[GW_CUDA_ID_BYTES]);
gw_cuda_result gw_cuda_join(gw_cuda_device *device, const char id[GW_CUDA_ID_BYTES], int rank,
                            int size, gw_cuda_ranks **ranks);
gw_cuda_result gw_cuda_start_exchange(gw_cuda_ranks *ranks, const gw_cuda_exchange *calls,
                                      size_t count);
gw_cuda_result gw_cuda_poll(gw_cuda_ranks *ranks);
void gw_cuda_abort(gw_cuda_ranks *ranks);
