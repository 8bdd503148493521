/* Kernels that take each row by itself: softmax, layer norm and cross entropy; and dropout. */
#include "kernels/cuda/kernels.h"

static void over_rows(gw_scope *scope, gw_cuda_entry entry, const gw_tensor *x, gw_tensor *out,
                      gw_cuda_rows job)
{
    gw_axis_view rows = gw_view_around(&x->layout, -1);
    job.x = gw_elements(x);
    job.out = gw_elements(out);
    job.size = rows.size;
    gw_cuda_launch(scope, x->layout.device, entry, &job, rows.outer, gw_cuda_lanes_for(rows.size));
}

#define OVER_ROWS(kernel, x, ...)                                                                  \
    over_rows(scope, GW_CUDA_FOR(kernel, out->layout.dtype), x, out, (gw_cuda_rows){__VA_ARGS__})
#define OPERAND(position) gw_cuda_elements(in->tensor[position])

void gw_cuda_share_rows(gw_scope *scope, const gw_tensor *x, gw_tensor *out,
                        gw_cuda_sharing sharing, size_t causal_rows)
{
    OVER_ROWS(softmax, x, .sharing = sharing, .causal_rows = causal_rows);
}

void gw_cuda_softmax_rows(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_cuda_share_rows(scope, in->tensor[0], out,
                       in->integer[1] ? GW_CUDA_LOG_SHARES : GW_CUDA_SHARES, 0);
}

void gw_cuda_softmax_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    OVER_ROWS(softmax_backward, in->tensor[1], .gradient = OPERAND(0));
}

void gw_cuda_layer_norm(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    OVER_ROWS(layer_norm, in->tensor[0], .weight = OPERAND(1), .bias = OPERAND(2),
              .epsilon = in->real[3]);
}

void gw_cuda_layer_norm_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    OVER_ROWS(layer_norm_backward, in->tensor[0], .weight = OPERAND(1), .gradient = OPERAND(2),
              .epsilon = in->real[3]);
}

static bool check_labels(gw_scope *scope, const gw_operands *in)
{
    return gw_cuda_check_indices(scope, in->tensor[1], (size_t)gw_operand(in, 0)->dims[1],
                                 &in->integer[2], "label");
}

void gw_cuda_row_losses(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    if (check_labels(scope, in))
        OVER_ROWS(row_losses, in->tensor[0], .labels = OPERAND(1), .ignored = in->integer[2]);
}

/* It only compares the labels, so a bad one can do no harm, and the forward pass has seen them. */
void gw_cuda_row_losses_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    OVER_ROWS(row_losses_backward, in->tensor[0], .labels = OPERAND(1), .ignored = in->integer[2],
              .gradient = OPERAND(3));
}

void gw_cuda_dropout(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_cuda_dropping job = {OPERAND(0), gw_elements(out), in->real[1], (uint64_t)in->integer[2]};
    gw_cuda_launch(scope, in->device, GW_CUDA_FOR(dropout, out->layout.dtype), &job, out->count, 1);
}
