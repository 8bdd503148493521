/* Matrix products, as one call of cuBLAS for a whole batch. */
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/memory.h"
#include "kernels/layers.h"

/* False unless its matrices lie by rows or by columns, and evenly apart. */
static bool describe(const gw_tensor *x, gw_cuda_matrices *matrices)
{
    size_t batch_rank = x->layout.rank - 2;
    const int64_t *dims = x->layout.dims + batch_rank;
    const int64_t *strides = x->strides + batch_rank;
    bool is_flipped = !gw_lie_in_rows(dims[0], strides[0], dims[1], strides[1]);
    if (is_flipped && !gw_lie_in_rows(dims[1], strides[1], dims[0], strides[0]))
        return false;
    *matrices = (gw_cuda_matrices){gw_elements(x),
                                   dims[is_flipped] > 1 ? strides[is_flipped] : dims[!is_flipped],
                                   0, is_flipped};
    int64_t within = 1;
    for (size_t i = batch_rank; i-- > 0; within *= x->layout.dims[i]) {
        if (within == 1)
            matrices->step = x->strides[i];
        if (x->layout.dims[i] > 1 && x->strides[i] != matrices->step * within)
            return false;
    }
    return true;
}

/* One for each of the batch, which is those first dimensions. */
static gw_cuda_matrices matrices_of(gw_scope *scope, gw_value *value, gw_shape batch)
{
    gw_cuda_matrices matrices = {0};
    const gw_tensor *x = gw_as_tensor(scope, value);
    if (!x)
        return matrices;
    int64_t dims[GW_MAX_RANK];
    memcpy(dims, batch.dims, batch.rank * sizeof *dims);
    memcpy(dims + batch.rank, x->layout.dims + x->layout.rank - 2, 2 * sizeof *dims);
    x = (gw_tensor *)GW_RUN(expand, value,
                            gw_shape_to_list(scope, (gw_shape){batch.rank + 2, dims}));
    if (x && !describe(x, &matrices) && (x = gw_snapshot(scope, x)))
        describe(x, &matrices);
    return matrices;
}

/* b has two dimensions or more. */
static void multiply(gw_scope *scope, gw_value *a, gw_value *b, bool adds, gw_tensor *out)
{
    const gw_tensor *right = gw_as_tensor(scope, b);
    if (!right)
        return;
    bool is_row = ((gw_tensor *)a)->layout.rank == 1;
    gw_shape batch = {0, out->layout.dims};
    if (right->layout.rank > 2)
        batch.rank = out->layout.rank - (is_row ? 1 : 2);
    if (!batch.rank || is_row) /* one large product is quicker than many */
        a = gw_as_rows(scope, a);
    if (!a)
        return;
    gw_axis_view left = gw_view_around(&((gw_tensor *)a)->layout, -2);
    if (!left.inner) {
        if (!adds)
            gw_copy_into(scope, out, GW_INT_ARG(0));
        return;
    }
    gw_gpu *gpu = gw_gpu_at(out->layout.device);
    gw_cuda_product job = {.dtype = out->layout.dtype,
                           .rows = (int64_t)left.size,
                           .depth = (int64_t)left.inner,
                           .columns = gw_last_size(&right->layout),
                           .a = matrices_of(scope, a, batch),
                           .b = matrices_of(scope, b, batch),
                           .out = gw_elements(out),
                           .adds = adds,
                           .allows_tf32 = gpu->allows_tf32};
    job.count = (int64_t)out->count / job.rows / job.columns;
    if (!gw_ok(scope))
        return;
    gw_cuda_result result = gpu->cuda->multiply(gpu->handle, &job);
    if (result == GW_CUDA_NO_MEMORY && gw_gpu_drop_cache(gpu)) /* it takes room of its own */
        result = gpu->cuda->multiply(gpu->handle, &job);
    gw_gpu_check(gpu, result, &scope->error);
}

void gw_cuda_matmul(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_value *b = in->value[1];
    multiply(scope, in->value[0],
             gw_operand(in, 1)->rank == 1 ? GW_RUN(unsqueeze, b, GW_INT_ARG(1)) : b, false, out);
}

void gw_cuda_linear(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_value *bias = in->value[2];
    if (bias)
        gw_copy_into(scope, out, bias);
    multiply(scope, in->value[0], GW_RUN(t, in->value[1]), bias != NULL, out);
}
