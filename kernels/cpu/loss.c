/* Cross entropy, with its softmax fused in. */
#include "kernels/cpu/kernels.h"

/* Sums the rows' losses. Row r's gradient, times `scale`, goes to row r * `work_step` of `work`. */
static double total_loss(gw_scope *scope, const gw_operands *in, gw_tensor *work, size_t work_step,
                         double scale)
{
    const gw_tensor *logits = in->tensor[0];
    const gw_tensor *labels = in->tensor[1];
    size_t classes = (size_t)logits->layout.dims[1];
    double total = 0;
    if (!work || !gw_cpu_check_indices(scope, labels, classes, "label"))
        return total;
    for (size_t row = 0; row < labels->count; row++)
        total += gw_loops_of(logits)->cross_entropy(
            classes, gw_element_at(work, row * work_step * classes),
            gw_element_at(logits, row * classes), (size_t)gw_element_as_int(labels, row), scale);
    return total;
}

void gw_cpu_cross_entropy(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_layout one_row = in->tensor[0]->layout;
    one_row.dims[0] = 1;
    double total = total_loss(scope, in, gw_tensor_create(scope, &one_row), 0, 1);
    gw_loops_of(out)->fill(1, gw_elements(out), total / (double)in->tensor[1]->count);
}

void gw_cpu_cross_entropy_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    total_loss(scope, in, out, 1,
               gw_element_as_float(in->tensor[2], 0) / (double)in->tensor[1]->count);
}
