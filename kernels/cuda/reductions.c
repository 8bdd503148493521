/* Kernels that go along one dimension, and totals that the host reads. */
#include "kernels/cuda/kernels.h"
#include "kernels/device.h"

#include <math.h>

enum { MOST_PIECES = 1024, ELEMENTS_A_LANE = 32 };

static size_t pieces_in(size_t size, size_t piece_size)
{
    return size ? (size - 1) / piece_size + 1 : 1;
}

static gw_cuda_summing cut_up(const gw_tensor *x, gw_axis_view axis, size_t piece_size)
{
    return (gw_cuda_summing){.x = gw_elements(x),
                             .size = axis.size,
                             .inner = axis.inner,
                             .pieces = pieces_in(axis.size, piece_size),
                             .piece_size = piece_size};
}

/* Neighbouring lanes are to read neighbouring elements. */
static void sum_pieces(gw_scope *scope, const gw_layout *x, gw_cuda_summing job, size_t lines,
                       void *out, gw_dtype dtype)
{
    job.out = out;
    job.out_dtype = dtype;
    gw_cuda_launch(scope, x->device, GW_CUDA_FOR(sum, x->dtype), &job, lines * job.pieces,
                   job.inner == 1 ? gw_cuda_lanes_for(gw_smaller(job.size, job.piece_size)) : 1);
}

static gw_layout as_totals(const gw_layout *x)
{
    return (gw_layout){.dtype = x->dtype == GW_I64 ? GW_I64 : GW_F64, .device = x->device};
}

static void *total_pieces(gw_scope *scope, const gw_layout *x, gw_cuda_summing job, size_t lines)
{
    void *totals = gw_cuda_scratch(scope, x->device, lines * job.pieces * sizeof(double));
    sum_pieces(scope, x, job, lines, totals, as_totals(x).dtype);
    return totals;
}

void gw_cuda_sum(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    const gw_tensor *x = in->tensor[0];
    gw_axis_view axis =
        in->value[1] ? gw_view_around(&x->layout, in->integer[1]) : (gw_axis_view){1, x->count, 1};
    size_t shortest = ELEMENTS_A_LANE * (axis.inner == 1 ? GW_CUDA_BLOCK : 2);
    size_t even = pieces_in(axis.size, MOST_PIECES);
    gw_cuda_summing job = cut_up(x, axis, even > shortest ? even : shortest);
    gw_layout summed = x->layout;
    if (job.pieces > 1) {
        job.x = total_pieces(scope, &x->layout, job, out->count);
        job.size = job.piece_size = job.pieces;
        job.pieces = 1;
        summed = as_totals(&x->layout);
    }
    sum_pieces(scope, &summed, job, out->count, gw_elements(out), out->layout.dtype);
}

/* A lane adds the totals of the pieces before its own, so both are as long as the line's root. */
static void run_up(gw_scope *scope, const gw_operands *in, gw_tensor *out, bool is_reversed)
{
    const gw_tensor *x = in->tensor[0];
    gw_axis_view axis = gw_view_around(&x->layout, in->integer[1]);
    size_t lines = axis.outer * axis.inner;
    gw_cuda_summing job = cut_up(x, axis, ELEMENTS_A_LANE + (size_t)sqrt((double)axis.size));
    job.totals = job.pieces > 1 ? total_pieces(scope, &x->layout, job, lines) : NULL;
    job.out = gw_elements(out);
    job.is_reversed = is_reversed;
    gw_cuda_launch(scope, in->device, GW_CUDA_FOR(cumsum, x->layout.dtype), &job,
                   lines * job.pieces, 1);
}

void gw_cuda_cumsum(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    run_up(scope, in, out, false);
}

void gw_cuda_cumsum_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    run_up(scope, in, out, true);
}

static gw_cuda_ordering along(const gw_operands *in, void *out)
{
    gw_axis_view axis = gw_view_around(gw_operand(in, 0), in->integer[1]);
    return (gw_cuda_ordering){gw_elements(in->tensor[0]), out, axis.size, axis.inner,
                              .is_descending = in->integer[2]};
}

void gw_cuda_argmax(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_cuda_ordering job = along(in, gw_elements(out));
    gw_cuda_launch(scope, in->device, GW_CUDA_FOR(argmax, gw_operand(in, 0)->dtype), &job,
                   out->count, gw_cuda_lanes_for(job.size));
}

/* A merge sort, which keeps equal elements in their order. */
void gw_cuda_argsort(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    size_t bytes = out->count * sizeof(gw_cuda_ranked);
    void *spare = gw_cuda_scratch(scope, in->device, bytes);
    gw_cuda_ordering job = along(in, gw_cuda_scratch(scope, in->device, bytes));
    gw_cuda_launch(scope, in->device, GW_CUDA_FOR(begin_sort, gw_operand(in, 0)->dtype), &job,
                   out->count, 1);
    for (job.run = 1; job.run < job.size; job.run *= 2) {
        void *sorted = job.out;
        job.x = sorted;
        job.out = spare;
        spare = sorted;
        gw_cuda_launch(scope, in->device, GW_CUDA_merge, &job, out->count, 1);
    }
    job.x = job.out;
    job.out = gw_elements(out);
    gw_cuda_launch(scope, in->device, GW_CUDA_end_sort, &job, out->count, 1);
}

static void survey(gw_scope *scope, gw_cuda_surveying *job, const gw_tensor *const *tensors,
                   size_t count, double *answers)
{
    gw_device device = tensors[0]->layout.device;
    size_t longest = 0;
    for (size_t i = 0; i < count; i++)
        longest = tensors[i]->count > longest ? tensors[i]->count : longest;
    job->pieces = gw_smaller(MOST_PIECES, pieces_in(longest, ELEMENTS_A_LANE * GW_CUDA_BLOCK));
    gw_tensor *totals =
        gw_tensor_create(scope, &(gw_layout){GW_F64, device, 1, {(int64_t)(count * job->pieces)}});
    for (size_t first = 0; totals && first < count; first += GW_CUDA_SURVEYED) {
        size_t some = gw_smaller(GW_CUDA_SURVEYED, count - first);
        for (size_t i = 0; i < some; i++) {
            job->tensors[i].first = gw_elements(tensors[first + i]);
            job->tensors[i].count = tensors[first + i]->count;
            job->tensors[i].dtype = tensors[first + i]->layout.dtype;
        }
        job->totals = (double *)gw_elements(totals) + first * job->pieces;
        gw_cuda_launch(scope, device, GW_CUDA_survey, job, some * job->pieces,
                       gw_cuda_lanes_for(longest));
    }
    totals = gw_ok(scope) ? gw_moved(scope, totals, GW_DEVICE_CPU) : NULL;
    for (size_t i = 0; totals && i < count * job->pieces; i++)
        answers[i / job->pieces] += ((const double *)gw_elements(totals))[i];
}

void gw_cuda_survey(gw_scope *scope, gw_cuda_surveying *asked, const gw_tensor *const *tensors,
                    size_t count, double *answers)
{
    gw_scope surveying;
    gw_scope_init_child(&surveying, scope);
    memset(answers, 0, count * sizeof *answers);
    survey(&surveying, asked, tensors, count, answers);
    gw_scope_leave_child(&surveying, scope, NULL);
}
