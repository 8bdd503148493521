/* The elementwise ops of ops.h, with their derivatives. */
#include "autograd/apply.h"

#include <gradwire/ops.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): these are definitions */
#define UNARY(op)                                                                                  \
    gw_value *gw_##op(gw_scope *scope, gw_value *x)                                                \
    {                                                                                              \
        return GW_APPLY(op, x);                                                                    \
    }

#define BINARY(op)                                                                                 \
    gw_value *gw_##op(gw_scope *scope, gw_value *a, gw_value *b)                                   \
    {                                                                                              \
        return GW_APPLY(op, a, b);                                                                 \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* A public function and its derivative, which is an expression for the rule to return. */
#define ELEMENTWISE(arity, op, reads, expression)                                                  \
    arity(op) GW_RULE(of_##op)                                                                     \
    {                                                                                              \
        return expression;                                                                         \
    }                                                                                              \
    GW_SYMMETRIC(op, of_##op, reads)

#define COMPARISON(op) BINARY(op) GW_NO_DERIVATIVE(op)
#define NEGATED(x) GW_RUN(mul, x, GW_INT_ARG(-1))

ELEMENTWISE(BINARY, add, "", change);
ELEMENTWISE(BINARY, sub, "", which ? NEGATED(change) : change);
ELEMENTWISE(BINARY, mul, "1,0", GW_RUN(mul, change, ARG(1 - which)));
ELEMENTWISE(BINARY, div, "1,01",
            GW_RUN(div, which ? GW_RUN(mul, NEGATED(change), GW_RUN(div, ARG(0), ARG(1))) : change,
                   ARG(1)));
ELEMENTWISE(BINARY, pow, "01",
            which ? GW_RUN(exponent_backward, change, ARG(0), ARG(1))
                  : GW_RUN(base_backward, change, ARG(0), ARG(1)));

ELEMENTWISE(UNARY, exp, "r", GW_RUN(mul, change, at->result));
ELEMENTWISE(UNARY, log, "0", GW_RUN(div, change, ARG(0)));
ELEMENTWISE(UNARY, sqrt, "r", GW_RUN(div, change, GW_RUN(add, at->result, at->result)));
ELEMENTWISE(UNARY, sin, "0", GW_RUN(mul, change, GW_RUN(cos, ARG(0))));
ELEMENTWISE(UNARY, cos, "0", GW_RUN(mul, change, NEGATED(GW_RUN(sin, ARG(0)))));
ELEMENTWISE(UNARY, tanh, "r", GW_RUN(tanh_backward, change, at->result));
ELEMENTWISE(UNARY, sigmoid, "r", GW_RUN(sigmoid_backward, change, at->result));
ELEMENTWISE(UNARY, gelu, "0", GW_RUN(gelu_backward, change, ARG(0)));
ELEMENTWISE(UNARY, relu, "r", GW_RUN(relu_backward, change, at->result));
ELEMENTWISE(UNARY, abs, "0", GW_RUN(abs_backward, change, ARG(0)));

COMPARISON(eq);
COMPARISON(ne);
COMPARISON(lt);
COMPARISON(le);
COMPARISON(gt);
COMPARISON(ge);

gw_value *gw_where(gw_scope *scope, gw_value *condition, gw_value *a, gw_value *b)
{
    return GW_APPLY(where, condition, a, b);
}

GW_RULE(of_where)
{
    gw_value *zero = GW_INT_ARG(0);
    return GW_RUN(where, ARG(0), which == 1 ? change : zero, which == 1 ? zero : change);
}
GW_SYMMETRIC(where, of_where, "0");

gw_value *gw_clamp(gw_scope *scope, gw_value *x, gw_value *low, gw_value *high)
{
    return GW_APPLY(clamp, x, low, high);
}

GW_RULE(of_clamp)
{
    gw_value *zero = GW_INT_ARG(0);
    change = ARG(1) ? GW_RUN(where, GW_RUN(ge, ARG(0), ARG(1)), change, zero) : change;
    return ARG(2) ? GW_RUN(where, GW_RUN(le, ARG(0), ARG(2)), change, zero) : change;
}
GW_SYMMETRIC(clamp, of_clamp, "0");

gw_value *gw_cast(gw_scope *scope, gw_value *x, gw_dtype dtype)
{
    return GW_APPLY(cast, x, GW_INT_ARG(dtype));
}
GW_SYMMETRIC(cast, of_add, "");
