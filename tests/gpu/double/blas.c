/* cuBLAS as its manual has it: C = alpha op(A) op(B) + beta C, with every matrix column-major. */
#include "tests/gpu/double/numbers.h"
#include "tests/gpu/double/parts.h"

#include <cublas_v2.h>
#include <stdlib.h>

struct cublasContext {
    cudaStream_t stream;
};

typedef struct matrix {
    const void *first;
    size_t rows, columns, leading, step; /* as it lies */
    bool is_transposed;
} matrix;

typedef struct product {
    matrix a, b, c;
    size_t count, depth;
    gw_dtype dtype;
    double alpha, beta;
    bool is_tf32;
} product;

static void *reach(int gpu, const matrix *x, size_t which, gw_dtype dtype)
{
    size_t size = number_size(dtype);
    return double_reach(gpu, x->first, which * x->step * size,
                        ((x->columns - 1) * x->leading + x->rows) * size);
}

/* So many lines, each of `depth` neighbours. */
static double *unpack(int gpu, const product *job, const matrix *x, size_t which, bool by_columns)
{
    const void *elements = reach(gpu, x, which, job->dtype);
    double *lines = calloc(x->rows * x->columns, sizeof *lines);
    for (size_t column = 0; lines && column < x->columns; column++) {
        for (size_t row = 0; row < x->rows; row++) {
            double number = read_number(elements, job->dtype, column * x->leading + row);
            if (job->is_tf32)
                number = gw_bits_float(gw_float_bits((float)number) & ~0x1FFFU);
            lines[by_columns ? column * x->rows + row : row * x->columns + column] = number;
        }
    }
    return lines;
}

static bool multiply(int gpu, void *data)
{
    const product *job = data;
    for (size_t which = 0; which < job->count; which++) {
        double *rows = unpack(gpu, job, &job->a, which, job->a.is_transposed);
        double *columns = unpack(gpu, job, &job->b, which, !job->b.is_transposed);
        void *out = reach(gpu, &job->c, which, job->dtype);
        for (size_t i = 0; rows && columns && i < job->c.rows * job->c.columns; i++) {
            const double *left = rows + i % job->c.rows * job->depth;
            const double *right = columns + i / job->c.rows * job->depth;
            size_t place = i / job->c.rows * job->c.leading + i % job->c.rows;
            double total = 0;
#pragma omp simd reduction(+ : total)
            for (size_t k = 0; k < job->depth; k++)
                total += left[k] * right[k];
            double before = job->beta != 0 ? job->beta * read_number(out, job->dtype, place) : 0;
            write_number(out, job->dtype, place, job->alpha * total + before);
        }
        free(rows);
        free(columns);
    }
    return true;
}

static matrix matrix_of(const void *first, cublasOperation_t operation, int64_t rows,
                        int64_t columns, int64_t leading, long long step)
{
    bool is_transposed = operation != CUBLAS_OP_N;
    return (matrix){first,
                    (size_t)(is_transposed ? columns : rows),
                    (size_t)(is_transposed ? rows : columns),
                    (size_t)leading,
                    (size_t)step,
                    is_transposed};
}

static bool suits(cudaDataType type, cublasComputeType_t arithmetic)
{
    if (type == CUDA_R_64F)
        return arithmetic == CUBLAS_COMPUTE_64F;
    return arithmetic == CUBLAS_COMPUTE_32F ||
           (type == CUDA_R_32F && arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32);
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const void *alpha, const void *A, cudaDataType Atype, int64_t lda, long long strideA,
    const void *B, cudaDataType Btype, int64_t ldb, long long strideB, const void *beta, void *C,
    cudaDataType Ctype, int64_t ldc, long long strideC, int64_t batchCount,
    cublasComputeType_t computeType, cublasGemmAlgo_t algo)
{
    (void)algo;
    gw_dtype scalars = computeType == CUBLAS_COMPUTE_64F ? GW_F64 : GW_F32;
    gw_dtype narrow = Ctype == CUDA_R_16F ? GW_F16 : GW_BF16;
    product job = {matrix_of(A, transa, m, k, lda, strideA),
                   matrix_of(B, transb, k, n, ldb, strideB),
                   matrix_of(C, CUBLAS_OP_N, m, n, ldc, strideC),
                   (size_t)batchCount,
                   (size_t)k,
                   Ctype == CUDA_R_64F || Ctype == CUDA_R_32F ? scalars : narrow,
                   read_number(alpha, scalars, 0),
                   read_number(beta, scalars, 0),
                   computeType == CUBLAS_COMPUTE_32F_FAST_TF32};
    if (m < 1 || n < 1 || k < 1 || job.a.leading < job.a.rows || job.b.leading < job.b.rows ||
        job.c.leading < job.c.rows)
        return CUBLAS_STATUS_INVALID_VALUE;
    if (Atype != Ctype || Btype != Ctype || !suits(Ctype, computeType))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    cudaError_t status = double_enter("cublasGemm");
    if (status == cudaSuccess)
        *(product *)double_queue(handle->stream, multiply, sizeof job) = job;
    return double_unlock(status) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t transa,
                               cublasOperation_t transb, int64_t m, int64_t n, int64_t k,
                               const void *alpha, const void *A, cudaDataType Atype, int64_t lda,
                               const void *B, cudaDataType Btype, int64_t ldb, const void *beta,
                               void *C, cudaDataType Ctype, int64_t ldc,
                               cublasComputeType_t computeType, cublasGemmAlgo_t algo)
{
    return cublasGemmStridedBatchedEx_64(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0,
                                         B, Btype, ldb, 0, beta, C, Ctype, ldc, 0, 1, computeType,
                                         algo);
}

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    return !double_fails("cublasCreate") && (*handle = calloc(1, sizeof **handle))
               ? CUBLAS_STATUS_SUCCESS
               : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    handle->stream = streamId;
    return double_fails("cublasSetStream") ? CUBLAS_STATUS_NOT_INITIALIZED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    (void)handle, (void)mode;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_INVALID_VALUE ? "an unsupported value or parameter was passed"
                                                 : "the function failed";
}
