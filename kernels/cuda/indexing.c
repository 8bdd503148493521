/* Kernels that pick entries by index, and those that add them back. */
#include "kernels/cpu/kernels.h"
#include "kernels/cuda/kernels.h"

bool gw_cuda_check_indices(gw_scope *scope, const gw_tensor *indices, size_t size,
                           const int64_t *excused, const char *what)
{
    gw_cuda_surveying asked = {.question = GW_CUDA_BAD_INDICES,
                               .size = size,
                               .excuses = excused != NULL,
                               .excused = excused ? *excused : 0};
    double found = 0;
    if (indices && indices->count)
        gw_cuda_survey(scope, &asked, &indices, 1, &found);
    const gw_tensor *readable = found != 0 ? gw_as_readable(scope, &indices->value) : NULL;
    if (readable)
        gw_cpu_check_indices(scope, readable, size, excused, what);
    return gw_ok(scope);
}

/* All four take (tensor, dim, indices), and go between a whole and a part of it. The indices have
 * the part's shape, or else lie along the axis. */
static bool plan(gw_scope *scope, const gw_operands *in, const gw_tensor *whole,
                 const gw_layout *part, gw_cuda_picking *job)
{
    const gw_tensor *indices = gw_packed(scope, in->tensor[2]);
    size_t axis;
    if (!indices || !gw_layout_axis(scope, &whole->layout, in->integer[1], &axis) ||
        !gw_cuda_check_indices(scope, indices, (size_t)whole->layout.dims[axis], NULL, "index"))
        return false;
    *job = (gw_cuda_picking){.indices = gw_elements(indices),
                             .element_size = gw_dtype_size(part->dtype),
                             .rank = part->rank,
                             .axis_stride = whole->strides[axis]};
    for (size_t i = 0; i < part->rank; i++) {
        job->dims[i] = part->dims[i];
        job->whole_strides[i] = i == axis ? 0 : whole->strides[i];
        job->index_strides[i] =
            indices->layout.rank == part->rank ? indices->strides[i] : i == axis;
    }
    return true;
}

void gw_cuda_gather(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_cuda_picking job;
    if (!plan(scope, in, in->tensor[0], &out->layout, &job))
        return;
    job.whole = gw_elements(in->tensor[0]);
    job.part = gw_elements(out);
    gw_cuda_launch(scope, in->device, GW_CUDA_pick, &job, out->count, 1);
}

void gw_cuda_index_select(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_cuda_gather(scope, in, out);
}

static void add_up(gw_scope *scope, const gw_tensor *part, gw_tensor *indices, gw_axis_view whole,
                   gw_tensor *out)
{
    const gw_tensor *order = (gw_tensor *)GW_RUN(argsort, &indices->value, GW_INT_ARG(0));
    gw_cuda_adding_up job = {gw_elements(part), gw_elements(indices), gw_cuda_elements(order),
                             gw_elements(out),  indices->count,       whole.size,
                             whole.inner};
    gw_cuda_launch(scope, out->layout.device, GW_CUDA_FOR(add_up, out->layout.dtype), &job,
                   out->count, 1);
}

void gw_cuda_scatter_add(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    const gw_tensor *part = in->tensor[0];
    gw_tensor *places =
        gw_tensor_create(scope, &(gw_layout){GW_I64, in->device, 1, {(int64_t)part->count}});
    gw_cuda_picking job;
    if (!places || !plan(scope, in, out, &part->layout, &job))
        return;
    job.part = gw_elements(places);
    gw_cuda_launch(scope, in->device, GW_CUDA_pick, &job, part->count, 1);
    add_up(scope, part, places, (gw_axis_view){1, out->count, 1}, out);
}

void gw_cuda_index_add(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_axis_view whole = gw_view_around(&out->layout, in->integer[1]);
    if (gw_cuda_check_indices(scope, in->tensor[2], whole.size, NULL, "index"))
        add_up(scope, in->tensor[0], in->tensor[2], whole, out);
}

void gw_cuda_bag_numbers(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    const gw_tensor *offsets = in->tensor[1];
    const gw_tensor *readable = offsets ? gw_as_readable(scope, &offsets->value) : NULL;
    if (readable)
        gw_cpu_check_offsets(scope, readable, out->count);
    gw_cuda_bagging job = {.rising = gw_cuda_elements(offsets),
                           .out = gw_elements(out),
                           .count = offsets ? offsets->count : 0,
                           .width = (size_t)gw_last_size(&out->layout)};
    gw_cuda_launch(scope, in->device, GW_CUDA_bag_numbers, &job, out->count, 1);
}

void gw_cuda_bag_sums(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    const gw_tensor *table = in->tensor[0];
    gw_cuda_bagging job = {.table = gw_elements(table),
                           .weights = gw_cuda_elements(in->tensor[4]),
                           .indices = gw_elements(in->tensor[1]),
                           .rising = gw_elements(in->tensor[2]),
                           .out = gw_elements(out),
                           .dtype = table->layout.dtype,
                           .count = in->tensor[1]->count,
                           .width = (size_t)table->layout.dims[1],
                           .padding = in->integer[5]};
    if (gw_cuda_check_indices(scope, in->tensor[1], (size_t)table->layout.dims[0], NULL, "index"))
        gw_cuda_launch(scope, in->device, GW_CUDA_FOR(bag_sums, job.dtype), &job, out->count, 1);
}
