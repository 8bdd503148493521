/* Kernels that take each row by itself: softmax, layer norm and cross entropy; and dropout. */
#include "kernels/cpu/kernels.h"

#define ROW(position) gw_element_at(job->in->tensor[position], row * job->axis.size)
#define OUT_ROW gw_element_at(job->out, row * job->axis.size)

static void over_rows(const gw_operands *in, gw_tensor *out, gw_range_work *work)
{
    gw_cpu_job job = gw_cpu_job_along(in, out, -1);
    gw_cpu_share_out(job.axis.outer, 100 + 4 * job.axis.size, work, &job);
}

static void softmax_range(void *data, size_t first, size_t end)
{
    const gw_cpu_job *job = data;
    for (size_t row = first; row < end; row++)
        job->loops->softmax(job->axis.size, OUT_ROW, ROW(0), 1);
}

static void log_softmax_range(void *data, size_t first, size_t end)
{
    const gw_cpu_job *job = data;
    for (size_t row = first; row < end; row++)
        job->loops->log_softmax(job->axis.size, OUT_ROW, ROW(0));
}

void gw_cpu_softmax_rows(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    over_rows(in, out, in->integer[1] ? log_softmax_range : softmax_range);
}

static void softmax_backward_range(void *data, size_t first, size_t end)
{
    const gw_cpu_job *job = data;
    for (size_t row = first; row < end; row++)
        job->loops->softmax_backward(job->axis.size, OUT_ROW, ROW(0), ROW(1));
}

void gw_cpu_softmax_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    over_rows(in, out, softmax_backward_range);
}

static void layer_norm_range(void *data, size_t first, size_t end)
{
    const gw_cpu_job *job = data;
    const void *weight = gw_element_at(job->in->tensor[1], 0);
    const void *bias = gw_element_at(job->in->tensor[2], 0);
    for (size_t row = first; row < end; row++)
        job->loops->layer_norm(job->axis.size, OUT_ROW, ROW(0), weight, bias, job->in->real[3]);
}

void gw_cpu_layer_norm(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    over_rows(in, out, layer_norm_range);
}

static void layer_norm_backward_range(void *data, size_t first, size_t end)
{
    const gw_cpu_job *job = data;
    const void *weight = gw_element_at(job->in->tensor[1], 0);
    for (size_t row = first; row < end; row++)
        job->loops->layer_norm_backward(job->axis.size, OUT_ROW, ROW(0), weight, ROW(2),
                                        job->in->real[3]);
}

void gw_cpu_layer_norm_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    over_rows(in, out, layer_norm_backward_range);
}

/* These two take (logits, labels, the label to ignore). */

static bool check_labels(gw_scope *scope, const gw_operands *in)
{
    return gw_cpu_check_indices(scope, in->tensor[1], (size_t)gw_operand(in, 0)->dims[1],
                                &in->integer[2], "label");
}

static void losses_range(void *data, size_t first, size_t end)
{
    const gw_cpu_job *job = data;
    const int64_t *labels = gw_elements(job->in->tensor[1]);
    for (size_t row = first; row < end; row++) {
        double loss = labels[row] == job->in->integer[2]
                          ? 0
                          : job->loops->row_loss(job->axis.size, ROW(0), (size_t)labels[row]);
        gw_cpu_fill(job->out->layout.dtype, 1, gw_element_at(job->out, row), loss);
    }
}

void gw_cpu_row_losses(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    if (check_labels(scope, in))
        over_rows(in, out, losses_range);
}

static void losses_backward_range(void *data, size_t first, size_t end)
{
    const gw_cpu_job *job = data;
    const int64_t *labels = gw_elements(job->in->tensor[1]);
    const gw_tensor *gradients = job->in->tensor[3];
    for (size_t row = first; row < end; row++) {
        if (labels[row] == job->in->integer[2]) {
            gw_cpu_fill(job->out->layout.dtype, job->axis.size, OUT_ROW, 0);
            continue;
        }
        job->loops->softmax(job->axis.size, OUT_ROW, ROW(0), gw_element_as_float(gradients, row));
        job->loops->add_scaled(1,
                               gw_element_at(job->out, row * job->axis.size + (size_t)labels[row]),
                               gw_element_at(gradients, row), -1);
    }
}

void gw_cpu_row_losses_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    if (check_labels(scope, in))
        over_rows(in, out, losses_backward_range);
}

static void dropout_range(void *data, size_t first, size_t end)
{
    const gw_cpu_job *job = data;
    const gw_operands *in = job->in;
    job->loops->dropout(end - first, gw_element_at(job->out, first),
                        gw_element_at(in->tensor[0], first), in->real[1], (uint64_t)in->integer[2],
                        first);
}

void gw_cpu_dropout(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    gw_cpu_share_out(out->count, 2, dropout_range, &(gw_cpu_job){in, out, gw_loops_of(out), {0}});
}
