/* Matrix products by cuBLAS. */
#include "kernels/cuda/plugin/parts.h"

#include <cublas_v2.h>

static cublasStatus_t open_handle(gw_cuda_device *device)
{
    cublasHandle_t handle;
    cublasStatus_t status = cublasCreate(&handle);
    if (status != CUBLAS_STATUS_SUCCESS) /* on a GPU that is open, both mean lack of memory */
        return status == CUBLAS_STATUS_NOT_INITIALIZED ? CUBLAS_STATUS_ALLOC_FAILED : status;
    status = cublasSetStream(handle, device->queues[GW_CUDA_WORK]);
    if (status == CUBLAS_STATUS_SUCCESS) /* or it could add partial sums in 16 bits */
        status = cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    if (status == CUBLAS_STATUS_SUCCESS)
        device->blas = handle;
    else
        cublasDestroy(handle);
    return status;
}

static cublasOperation_t operation_for(gw_cuda_matrices matrices)
{
    return matrices.is_flipped ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* cuBLAS reads columns where we have rows, so it is asked for out' = b' * a'. */
static cublasStatus_t multiply(cublasHandle_t handle, const gw_cuda_product *job)
{
    static const cudaDataType types[] = {[GW_F32] = CUDA_R_32F,
                                         [GW_F64] = CUDA_R_64F,
                                         [GW_F16] = CUDA_R_16F,
                                         [GW_BF16] = CUDA_R_16BF};
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    bool is_double = job->dtype == GW_F64;
    const void *alpha = is_double ? (const void *)&doubles[1] : &floats[1];
    const void *beta = is_double ? (const void *)&doubles[job->adds] : &floats[job->adds];
    cudaDataType type = types[job->dtype];
    cublasComputeType_t arithmetic = is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    if (job->dtype == GW_F32 && job->allows_tf32)
        arithmetic = CUBLAS_COMPUTE_32F_FAST_TF32;
    gw_cuda_matrices a = job->a;
    gw_cuda_matrices b = job->b;
    if (job->count == 1)
        return cublasGemmEx_64(handle, operation_for(b), operation_for(a), job->columns, job->rows,
                               job->depth, alpha, b.first, type, b.leading_stride, a.first, type,
                               a.leading_stride, beta, job->out, type, job->columns, arithmetic,
                               CUBLAS_GEMM_DEFAULT);
    return cublasGemmStridedBatchedEx_64(
        handle, operation_for(b), operation_for(a), job->columns, job->rows, job->depth, alpha,
        b.first, type, b.leading_stride, b.step, a.first, type, a.leading_stride, a.step, beta,
        job->out, type, job->columns, job->rows * job->columns, job->count, arithmetic,
        CUBLAS_GEMM_DEFAULT);
}

gw_cuda_result gw_cuda_multiply(gw_cuda_device *device, const gw_cuda_product *product)
{
    GW_CUDA_TRY(cudaSetDevice, device->number);
    pthread_mutex_lock(&device->blas_lock);
    cublasStatus_t status = device->blas ? CUBLAS_STATUS_SUCCESS : open_handle(device);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = multiply(device->blas, product);
    pthread_mutex_unlock(&device->blas_lock);
    if (status == CUBLAS_STATUS_SUCCESS)
        return GW_CUDA_DONE;
    return gw_cuda_report(status == CUBLAS_STATUS_ALLOC_FAILED ? GW_CUDA_NO_MEMORY
                                                               : GW_CUDA_REFUSED,
                          "cuBLAS: %s", cublasGetStatusString(status));
}
