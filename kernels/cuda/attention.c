/* Attention, from products and a softmax. All the scores are in memory at once. */
#include "kernels/cuda/kernels.h"
#include "kernels/layers.h"

enum { QUERIES, KEYS, VALUES, MASK, SCALE, IS_CAUSAL, GRADIENT };

static gw_value *scaled(gw_scope *scope, const gw_operands *in, gw_value *x)
{
    double usual = gw_usual_attention_scale(gw_last_size(gw_operand(in, QUERIES)));
    return GW_RUN(mul, x, gw_float(scope, in->value[SCALE] ? in->real[SCALE] : usual));
}

/* Into `out`, or if that is NULL a new tensor. */
static gw_value *weigh(gw_scope *parent, const gw_operands *in, gw_tensor *out)
{
    gw_scope weighing; /* the scores end with it */
    gw_scope *scope = &weighing;
    gw_scope_init_child(scope, parent);
    gw_tensor *scores = (gw_tensor *)GW_RUN(matmul, scaled(scope, in, in->value[QUERIES]),
                                            gw_flipped(scope, in->value[KEYS]));
    if (scores && in->value[MASK])
        gw_op_run_in_place(scope, GW_OP_add, scores, gw_additive_mask(scope, in->value[MASK]),
                           "attention");
    out = out || !scores ? out : gw_tensor_create(scope, &scores->layout);
    if (scores && out && out->count)
        gw_cuda_share_rows(scope, scores, out, GW_CUDA_SHARES_OR_ZEROS,
                           in->integer[IS_CAUSAL] ? gw_view_around(&out->layout, -2).size : 0);
    return gw_scope_leave_child(scope, parent, out);
}

void gw_cuda_attention_weights(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    weigh(scope, in, out);
}

void gw_cuda_attention(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    const gw_tensor *mixed = (gw_tensor *)GW_RUN(matmul, weigh(scope, in, NULL), in->value[VALUES]);
    if (mixed)
        gw_tensor_take_elements(out, mixed, "attention");
}

void gw_cuda_attention_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_value *gradient = in->value[GRADIENT];
    gw_value *weights = weigh(scope, in, NULL);
    gw_value *of_scores = GW_RUN(
        softmax_backward, GW_RUN(matmul, gradient, gw_flipped(scope, in->value[VALUES])), weights);
    gw_value *gradients[] = {
        [QUERIES] = scaled(scope, in, GW_RUN(matmul, of_scores, in->value[KEYS])),
        [KEYS] =
            scaled(scope, in, GW_RUN(matmul, gw_flipped(scope, of_scores), in->value[QUERIES])),
        [VALUES] = GW_RUN(matmul, gw_flipped(scope, weights), gradient)};
    for (size_t i = 0, first = 0; i <= VALUES && gw_ok(scope); first += in->tensor[i++]->count) {
        gw_tensor *place = gw_tensor_piece(scope, out, first, gw_operand(in, i));
        if (place)
            gw_copy_into(scope, place, gradients[i]);
    }
}
