#include "kernels/cuda/kernels.h"
#include "kernels/cuda/memory.h"

void gw_cuda_launch(gw_scope *scope, gw_device device, gw_cuda_entry entry, const void *arguments,
                    size_t items, unsigned lanes)
{
    gw_gpu *gpu = gw_gpu_at(device);
    if (!items || !gw_ok(scope) || !gw_gpu_check(gpu, GW_CUDA_DONE, &scope->error))
        return;
    gw_cuda_result result = gpu->cuda->launch(gpu->handle, entry, arguments, items, lanes);
    if (result == GW_CUDA_NO_MEMORY && gw_gpu_drop_cache(gpu)) /* for its threads' stacks */
        result = gpu->cuda->launch(gpu->handle, entry, arguments, items, lanes);
    gw_gpu_check(gpu, result, &scope->error);
}

void *gw_cuda_scratch(gw_scope *scope, gw_device device, size_t size)
{
    const gw_buffer *room =
        gw_ok(scope) ? gw_scope_own(scope, gw_gpu_allocate(scope, device, size)) : NULL;
    return room ? room->bytes : NULL;
}

static gw_cuda_strand strand_of(const gw_tensor *tensor)
{
    return (gw_cuda_strand){.first = gw_elements(tensor), .dtype = tensor->layout.dtype};
}

static void map(gw_scope *scope, gw_op op, const gw_operands *in, gw_tensor *out)
{
    const gw_tensor *tensors[GW_WALK_STRANDS] = {in->tensor[0], in->tensor[1], in->tensor[2], out};
    gw_cuda_mapping job = {.op = op, .strands[GW_WALK_OUT] = strand_of(out)};
    gw_walk_plan(&job.walk, tensors);
    for (size_t k = 0; k < GW_MAX_MAP_ARGS; k++) {
        gw_dtype of_number = gw_kind_of(in->value[k]) == GW_FLOAT ? GW_F64 : GW_I64;
        job.strands[k] = tensors[k]
                             ? strand_of(tensors[k])
                             : (gw_cuda_strand){NULL, of_number, in->real[k], in->integer[k]};
    }
    gw_dtype dtype =
        op == GW_OP_copy ? gw_type_for_copying(job.strands[0].dtype, out->layout.dtype) : in->dtype;
    gw_cuda_launch(scope, out->layout.device, GW_CUDA_FOR(map, dtype), &job, out->count, 1);
}

static bool all_finite(gw_scope *scope, const gw_tensor *tensor)
{
    double found = 0;
    gw_cuda_survey(scope, &(gw_cuda_surveying){.question = GW_CUDA_NOT_FINITE}, &tensor, 1, &found);
    return gw_ok(scope) && found == 0;
}

static void sums_of_squares(gw_scope *scope, const gw_tensor *const *tensors, size_t count,
                            double *sums)
{
    gw_cuda_survey(scope, &(gw_cuda_surveying){.question = GW_CUDA_SQUARES}, tensors, count, sums);
}

static void update(gw_scope *scope, const gw_layout *gradient, const gw_update *step)
{
    gw_cuda_updating job = {*step, *step->settings};
    if (job.settings.algorithm == GW_ALGORITHM_ROW_ADAGRAD)
        gw_cuda_launch(scope, gradient->device, GW_CUDA_FOR(update_rows, gradient->dtype), &job,
                       step->rows, gw_cuda_lanes_for(step->width));
    else
        gw_cuda_launch(scope, gradient->device, GW_CUDA_FOR(update, gradient->dtype), &job,
                       step->rows * step->width, 1);
}

#define KERNEL_ROW(name, ...) [GW_OP_##name] = gw_cuda_##name,
const gw_backend gw_cuda_backend = {
    .map = map,
    .kernels = {GW_OPS(GW_SKIP, GW_SKIP, KERNEL_ROW, GW_SKIP)},
    .all_finite = all_finite,
    .sums_of_squares = sums_of_squares,
    .update = update,
};
