#include "autograd/derivatives.h"

#define RUN(op, ...) gw_op_run(scope, GW_OP_##op, GW_ARGS(__VA_ARGS__))

static gw_value *shape_list(gw_scope *scope, gw_value *tensor)
{
    return gw_shape_to_list(scope, gw_shape_of(scope, tensor));
}

/* An operand that was broadcast gets the sum over its copies. */
static gw_value *unbroadcast(gw_scope *scope, gw_value *gradient, gw_value *operand)
{
    if (gradient &&
        gw_layout_equal(&((gw_tensor *)gradient)->layout, &((gw_tensor *)operand)->layout))
        return gradient;
    return RUN(sum_to, gradient, shape_list(scope, operand));
}

static gw_value *gemm(gw_scope *scope, gw_value *a, bool flip_a, gw_value *b, bool flip_b)
{
    return RUN(gemm, a, b, gw_bool(scope, flip_a), gw_bool(scope, flip_b));
}

static gw_value *of_add(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    return unbroadcast(scope, gradient, args[which]);
}

static gw_value *of_sub(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    gw_value *summed = unbroadcast(scope, gradient, args[which]);
    return which == 0 ? summed : RUN(mul, summed, gw_int(scope, -1));
}

static gw_value *of_mul(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    return unbroadcast(scope, RUN(mul, gradient, args[1 - which]), args[which]);
}

static gw_value *of_div(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    gw_value *scaled = RUN(div, gradient, args[1]);
    if (which == 1)
        scaled = RUN(mul, scaled, RUN(div, args[0], args[1]));
    return of_sub(scope, args, which, scaled);
}

static gw_value *of_relu(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    return RUN(relu_backward, gradient, args[which]);
}

static gw_value *of_sum(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    return RUN(expand, gradient, shape_list(scope, args[which]));
}

static gw_value *of_mean(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    gw_value *count = gw_int(scope, (int64_t)((gw_tensor *)args[which])->count);
    return of_sum(scope, args, which, RUN(div, gradient, count));
}

static gw_value *of_matmul(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    return which == 0 ? gemm(scope, gradient, false, args[1], true)
                      : gemm(scope, args[0], true, gradient, false);
}

static gw_value *of_linear(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    if (which == 2)
        return unbroadcast(scope, gradient, args[2]);
    return gemm(scope, gradient, which == 1, args[1 - which], false);
}

static gw_value *of_cross_entropy(gw_scope *scope, gw_value *const *args, size_t which,
                                  gw_value *gradient)
{
    return RUN(cross_entropy_backward, args[which], args[1], gradient);
}

static gw_value *of_cast(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    return RUN(cast, gradient, gw_int(scope, gw_dtype_of(scope, args[which])));
}

static gw_value *of_reshape(gw_scope *scope, gw_value *const *args, size_t which,
                            gw_value *gradient)
{
    return RUN(reshape, gradient, shape_list(scope, args[which]));
}

static gw_value *of_slice(gw_scope *scope, gw_value *const *args, size_t which, gw_value *gradient)
{
    return RUN(slice_backward, gradient, args[1], args[2], args[3], shape_list(scope, args[which]));
}

static gw_value *of_index_select(gw_scope *scope, gw_value *const *args, size_t which,
                                 gw_value *gradient)
{
    return RUN(index_select_backward, gradient, args[1], args[2], shape_list(scope, args[which]));
}

gw_derivative *gw_derivative_of(gw_op op)
{
#define ROW(name) [GW_OP_##name] = of_##name
    static gw_derivative *const derivatives[GW_OP_COUNT] = {
        ROW(add),  ROW(sub),     ROW(mul),    ROW(div),          ROW(relu),
        ROW(sum),  ROW(mean),    ROW(matmul), ROW(linear),       ROW(cross_entropy),
        ROW(cast), ROW(reshape), ROW(slice),  ROW(index_select),
    };
    return derivatives[op];
}
