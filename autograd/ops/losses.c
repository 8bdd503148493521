/* The losses of nn.h, with their derivatives. Each takes its reduction third. */
#include "autograd/apply.h"
#include "base/options.h"

#include <gradwire/nn.h>

static gw_reduction reduction_of(gw_scope *scope, const gw_application *at)
{
    return ARG(2) ? (gw_reduction)gw_as_int(scope, ARG(2)) : GW_MEAN;
}

gw_value *gw_cross_entropy(gw_scope *scope, gw_value *logits, gw_value *labels)
{
    return GW_APPLY(cross_entropy, logits, labels);
}

gw_value *gw_cross_entropy_with(gw_scope *scope, gw_value *logits, gw_value *labels,
                                const gw_cross_entropy_options *options)
{
    gw_cross_entropy_options given = GW_CROSS_ENTROPY_OPTIONS();
    if (gw_ok(scope))
        gw_options_read(&given, options, "GW_CROSS_ENTROPY_OPTIONS", &scope->error);
    return GW_APPLY(cross_entropy, logits, labels, GW_INT_ARG(given.reduction),
                    GW_INT_ARG(given.ignore_index));
}

GW_RULE(of_cross_entropy)
{
    gw_value *ignored = gw_or_int(scope, ARG(3), GW_USUAL_IGNORED_LABEL);
    if (reduction_of(scope, at) == GW_MEAN)
        change = GW_RUN(div, change, GW_RUN(sum, GW_RUN(ne, ARG(1), ignored)));
    return GW_RUN(row_losses_backward, ARG(0), ARG(1), ignored,
                  GW_RUN(expand, change, GW_SHAPE_LIKE(ARG(1))));
}

GW_RULE(through_cross_entropy)
{
    gw_value *dim = reduction_of(scope, at) == GW_EACH ? GW_INT_ARG(1) : NULL;
    return gw_tangent_of_reduction(scope, at, which, change, dim, NULL);
}
GW_DERIVATIVE(cross_entropy, of_cross_entropy, through_cross_entropy, "01");

/* The other two have a loss for each element, with these slopes. */
static gw_value *chain(gw_scope *scope, const gw_application *at, gw_value *change,
                       gw_value *slopes)
{
    if (reduction_of(scope, at) == GW_MEAN)
        change = GW_RUN(div, change, GW_INT_ARG(((const gw_tensor *)ARG(0))->count));
    return GW_RUN(mul, slopes, change);
}

GW_RULE(through_elements)
{
    return reduction_of(scope, at) == GW_EACH
               ? gw_derivative_of(at->op)->backward(scope, at, which, change)
               : gw_tangent_of_reduction(scope, at, which, change, NULL, NULL);
}

gw_value *gw_binary_cross_entropy_with_logits(gw_scope *scope, gw_value *logits, gw_value *targets,
                                              gw_reduction reduction)
{
    return GW_APPLY(binary_cross_entropy_with_logits, logits, targets, GW_INT_ARG(reduction));
}

GW_RULE(of_logit_loss)
{
    return chain(scope, at, change,
                 which ? GW_RUN(mul, ARG(0), GW_INT_ARG(-1))
                       : GW_RUN(sub, GW_RUN(sigmoid, ARG(0)), ARG(1)));
}
GW_DERIVATIVE(binary_cross_entropy_with_logits, of_logit_loss, through_elements, "01,0");

gw_value *gw_squared_error(gw_scope *scope, gw_value *x, gw_value *targets, gw_reduction reduction)
{
    return GW_APPLY(squared_error, x, targets, GW_INT_ARG(reduction));
}

GW_RULE(of_squared_error)
{
    return chain(scope, at, GW_RUN(mul, change, GW_INT_ARG(2)),
                 GW_RUN(sub, ARG(which), ARG(1 - which)));
}
GW_DERIVATIVE(squared_error, of_squared_error, through_elements, "01");
