/* The ops of ops.h that go along a dimension, with their derivatives. */
#include "autograd/apply.h"

#include <gradwire/ops.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): these are definitions */
#define REDUCTION(op)                                                                              \
    gw_value *gw_##op(gw_scope *scope, gw_value *x)                                                \
    {                                                                                              \
        return GW_APPLY(op, x);                                                                    \
    }                                                                                              \
    gw_value *gw_##op##_along(gw_scope *scope, gw_value *x, int dim, bool keep)                    \
    {                                                                                              \
        return GW_APPLY(op, x, GW_INT_ARG(dim), gw_bool(scope, keep));                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Something of the result's shape, made to broadcast to the input's. `dim` is that argument's
 * position, and `keep` follows it. */
static gw_value *kept(gw_scope *scope, const gw_application *at, size_t dim, gw_value *reduced)
{
    bool has_kept = ARG(dim + 1) && gw_as_bool(scope, ARG(dim + 1));
    return ARG(dim) && !has_kept ? GW_RUN(unsqueeze, reduced, ARG(dim)) : reduced;
}

/* An equal share for each element of a lane that has the lane's value. */
static gw_value *among_ties(gw_scope *scope, gw_value *x, gw_value *largest, gw_value *dim,
                            gw_value *amount)
{
    gw_value *is_tied = GW_RUN(add, GW_RUN(eq, x, largest), GW_RUN(ne, x, x));
    return GW_RUN(mul, is_tied,
                  GW_RUN(div, amount, GW_RUN(sum, is_tied, dim, gw_bool(scope, true))));
}

REDUCTION(sum)

GW_RULE(of_sum)
{
    return GW_RUN(expand, kept(scope, at, 1, change), GW_SHAPE_LIKE(ARG(0)));
}
GW_LINEAR(sum, of_sum, "");

REDUCTION(mean)

GW_RULE(of_mean)
{
    size_t lanes = ((const gw_tensor *)at->result)->count;
    size_t length = lanes ? ((const gw_tensor *)ARG(0))->count / lanes : 1;
    return of_sum(scope, at, which, GW_RUN(div, change, GW_INT_ARG(length)));
}
GW_LINEAR(mean, of_mean, "");

REDUCTION(max)

GW_RULE(of_max)
{
    if (!ARG(1))
        return among_ties(scope, ARG(0), GW_RUN(max, ARG(0)), NULL, change);
    gw_value *places = GW_RUN(unsqueeze, GW_RUN(argmax, ARG(0), ARG(1)), ARG(1));
    return GW_RUN(scatter_add, kept(scope, at, 1, change), ARG(1), places, GW_SHAPE_LIKE(ARG(0)));
}

GW_RULE(through_max)
{
    return gw_tangent_of_reduction(scope, at, which, change, ARG(1), ARG(2));
}
GW_DERIVATIVE(max, of_max, through_max, "0");

gw_value *gw_norm(gw_scope *scope, gw_value *x, double p)
{
    return GW_APPLY(norm, x, gw_float(scope, p));
}

gw_value *gw_norm_along(gw_scope *scope, gw_value *x, double p, int dim, bool keep)
{
    return GW_APPLY(norm, x, gw_float(scope, p), GW_INT_ARG(dim), gw_bool(scope, keep));
}

GW_RULE(of_norm)
{
    double p = gw_as_float(scope, ARG(1));
    gw_value *sizes = GW_RUN(abs, ARG(0));
    gw_value *norm = kept(scope, at, 2, at->result);
    gw_value *gradient = kept(scope, at, 2, change);
    gw_value *scaled =
        p == INFINITY
            ? among_ties(scope, sizes, norm, ARG(2), gradient)
            : GW_RUN(mul, gradient, GW_RUN(pow, GW_RUN(div, sizes, norm), gw_float(scope, p - 1)));
    return GW_RUN(abs_backward, scaled, ARG(0)); /* which is 0 at 0, whatever came before */
}

GW_RULE(through_norm)
{
    return gw_tangent_of_reduction(scope, at, which, change, ARG(2), ARG(3));
}
GW_DERIVATIVE(norm, of_norm, through_norm, "0r");

gw_value *gw_argmax(gw_scope *scope, gw_value *x, int dim)
{
    return GW_APPLY(argmax, x, GW_INT_ARG(dim));
}
GW_NO_DERIVATIVE(argmax);

gw_value *gw_cumsum(gw_scope *scope, gw_value *x, int dim)
{
    return GW_APPLY(cumsum, x, GW_INT_ARG(dim));
}

GW_RULE(of_cumsum)
{
    return GW_RUN(cumsum_backward, change, ARG(1));
}
GW_LINEAR(cumsum, of_cumsum, "");

gw_value *gw_sort(gw_scope *scope, gw_value *x, int dim, bool descending)
{
    return GW_APPLY(sort, x, GW_INT_ARG(dim), gw_bool(scope, descending));
}

GW_RULE(of_sort)
{
    return GW_RUN(scatter_add, change, ARG(1), GW_RUN(argsort, ARG(0), ARG(1), ARG(2)),
                  GW_SHAPE_LIKE(ARG(0)));
}

GW_RULE(through_sort)
{
    return GW_RUN(gather, change, ARG(1), GW_RUN(argsort, ARG(0), ARG(1), ARG(2)));
}
GW_DERIVATIVE(sort, of_sort, through_sort, "0");

gw_value *gw_argsort(gw_scope *scope, gw_value *x, int dim, bool descending)
{
    return GW_APPLY(argsort, x, GW_INT_ARG(dim), gw_bool(scope, descending));
}
GW_NO_DERIVATIVE(argsort);
