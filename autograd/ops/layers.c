/* Matrix products and the layers of nn.h, with their derivatives. */
#include "autograd/apply.h"
#include "base/options.h"
#include "kernels/factories.h"

#include <gradwire/nn.h>
#include <gradwire/ops.h>

/* a' * b, summed over all the rows of both. */
static gw_value *over_rows(gw_scope *scope, gw_value *a, gw_value *b)
{
    return GW_RUN(matmul, gw_flipped(scope, gw_as_rows(scope, a)), gw_as_rows(scope, b));
}

gw_value *gw_matmul(gw_scope *scope, gw_value *a, gw_value *b)
{
    return GW_APPLY(matmul, a, b);
}

GW_RULE(of_matmul)
{
    gw_value *a = ARG(0);
    gw_value *b = ARG(1);
    bool is_row = LAYOUT(a)->rank == 1;
    bool is_column = LAYOUT(b)->rank == 1;
    gw_value *last = GW_INT_ARG(-1);
    b = is_column ? GW_RUN(unsqueeze, b, last) : b;
    change = is_column ? GW_RUN(unsqueeze, change, last) : change;
    a = is_row ? GW_RUN(unsqueeze, a, GW_INT_ARG(0)) : a;
    change = is_row ? GW_RUN(unsqueeze, change, GW_INT_ARG(-2)) : change;
    if (which == 0)
        return GW_RUN(matmul, change, gw_flipped(scope, b));
    gw_value *gradient = LAYOUT(ARG(1))->rank <= 2 ? over_rows(scope, a, change)
                                                   : GW_RUN(matmul, gw_flipped(scope, a), change);
    return is_column ? GW_RUN(squeeze, gradient, last) : gradient;
}

GW_RULE(through_matmul)
{
    return gw_run_with(scope, at, which, change);
}
GW_DERIVATIVE(matmul, of_matmul, through_matmul, "1,0");

gw_value *gw_linear(gw_scope *scope, gw_value *x, gw_value *weight, gw_value *bias)
{
    return GW_APPLY(linear, x, weight, bias);
}

GW_RULE(of_linear)
{
    if (which == 2)
        return change;
    return which ? over_rows(scope, change, ARG(0)) : GW_RUN(matmul, change, ARG(1));
}

GW_RULE(through_linear)
{
    return which == 2 ? change : GW_RUN(linear, which ? ARG(0) : change, which ? change : ARG(1));
}
GW_DERIVATIVE(linear, of_linear, through_linear, "1,0,");

gw_value *gw_softmax(gw_scope *scope, gw_value *x, int dim)
{
    return GW_APPLY(softmax, x, GW_INT_ARG(dim));
}

GW_RULE(of_softmax)
{
    gw_value *last = GW_INT_ARG(-1);
    gw_value *rows = GW_RUN(softmax_backward, GW_RUN(transpose, change, ARG(1), last),
                            GW_RUN(transpose, at->result, ARG(1), last));
    return GW_RUN(transpose, rows, ARG(1), last);
}
GW_SYMMETRIC(softmax, of_softmax, "r");

gw_value *gw_log_softmax(gw_scope *scope, gw_value *x, int dim)
{
    return GW_APPLY(log_softmax, x, GW_INT_ARG(dim));
}

GW_RULE(of_log_softmax)
{
    gw_value *total = GW_RUN(sum, change, ARG(1), gw_bool(scope, true));
    return GW_RUN(sub, change, GW_RUN(mul, GW_RUN(exp, at->result), total));
}

GW_RULE(through_log_softmax)
{
    gw_value *weighted = GW_RUN(mul, GW_RUN(exp, at->result), change);
    return GW_RUN(sub, change, GW_RUN(sum, weighted, ARG(1), gw_bool(scope, true)));
}
GW_DERIVATIVE(log_softmax, of_log_softmax, through_log_softmax, "r");

gw_value *gw_layer_norm(gw_scope *scope, gw_value *x, gw_value *weight, gw_value *bias,
                        double epsilon)
{
    return GW_APPLY(layer_norm, x, weight, bias, gw_float(scope, epsilon));
}

GW_RULE(of_layer_norm)
{
    if (which == 0)
        return GW_RUN(layer_norm_backward, ARG(0), ARG(1), change, ARG(3));
    return which == 1 ? GW_RUN(mul, change, GW_RUN(layer_norm, ARG(0), NULL, NULL, ARG(3)))
                      : change;
}

GW_RULE(through_layer_norm)
{
    if (which)
        return of_layer_norm(scope, at, which, change);
    change = GW_RUN(layer_norm_backward, ARG(0), NULL, change, ARG(3));
    return ARG(1) ? GW_RUN(mul, change, ARG(1)) : change;
}
GW_DERIVATIVE(layer_norm, of_layer_norm, through_layer_norm, "01,0,");

gw_value *gw_dropout(gw_scope *scope, gw_generator *generator, gw_value *x, double probability)
{
    if (probability == 0 || (scope && scope->modes && scope->modes->phase == GW_EVALUATING))
        return GW_APPLY(clone, x);
    return GW_APPLY(dropout, x, gw_float(scope, probability),
                    GW_INT_ARG(gw_generator_draw(scope, generator)));
}

/* The seed gives the mask again, so none is stored. */
GW_RULE(of_dropout)
{
    return gw_run_with(scope, at, which, change);
}
GW_SYMMETRIC(dropout, of_dropout, "");

enum { QUERIES, KEYS, VALUES, MASK, SCALE, IS_CAUSAL };

gw_value *gw_attention(gw_scope *scope, gw_value *queries, gw_value *keys, gw_value *values,
                       const gw_attention_options *options)
{
    gw_attention_options given = GW_ATTENTION_OPTIONS();
    if (gw_ok(scope))
        gw_options_read(&given, options, "GW_ATTENTION_OPTIONS", &scope->error);
    return GW_APPLY(attention, queries, keys, values, given.mask ? given.mask : gw_nil(scope),
                    isnan(given.scale) ? gw_nil(scope) : gw_float(scope, given.scale),
                    gw_bool(scope, given.causal));
}

GW_RULE(of_attention)
{
    if (which == MASK)
        return GW_RUN(softmax_backward, GW_RUN(matmul, change, gw_flipped(scope, ARG(VALUES))),
                      gw_op_run(scope, GW_OP_attention_weights, at->args));
    if (!at->carried)
        at->carried = GW_RUN(attention_backward, ARG(QUERIES), ARG(KEYS), ARG(VALUES), ARG(MASK),
                             ARG(SCALE), ARG(IS_CAUSAL), change);
    size_t start = 0;
    for (size_t i = 0; i < which; i++)
        start += ((const gw_tensor *)ARG(i))->count;
    gw_value *part = GW_RUN(slice, at->carried, GW_INT_ARG(0), GW_INT_ARG(start),
                            GW_INT_ARG(start + ((const gw_tensor *)ARG(which))->count));
    return GW_RUN(view, part, GW_SHAPE_LIKE(ARG(which)));
}

GW_RULE(through_attention)
{
    if (!at->carried)
        at->carried = gw_op_run(scope, GW_OP_attention_weights, at->args);
    if (which == VALUES)
        return GW_RUN(matmul, at->carried, change);
    if (which != MASK) {
        double usual = gw_usual_attention_scale(gw_last_size(LAYOUT(ARG(KEYS))));
        change = GW_RUN(matmul, which == QUERIES ? change : ARG(QUERIES),
                        gw_flipped(scope, which == KEYS ? change : ARG(KEYS)));
        change = GW_RUN(mul, change, ARG(SCALE) ? ARG(SCALE) : gw_float(scope, usual));
    }
    change = GW_RUN(expand, change, GW_SHAPE_LIKE(at->carried));
    return GW_RUN(matmul, GW_RUN(softmax_backward, change, at->carried), ARG(VALUES));
}
GW_DERIVATIVE(attention, of_attention, through_attention, "0123");
