#include "autograd/derivatives.h"

const gw_derivative *gw_derivative_of(gw_op op)
{
#define ROW(name, ...) [GW_OP_##name] = &gw_derivative_##name,
    static const gw_derivative *const derivatives[GW_OP_COUNT] = {
        GW_PUBLIC_OPS(ROW, ROW, ROW, ROW)[GW_OP_overwrite] = &gw_derivative_overwrite,
        [GW_OP_move] = &gw_derivative_move};
    return derivatives[op] && derivatives[op]->reads ? derivatives[op] : NULL;
}

gw_value *gw_run_with(gw_scope *scope, const gw_application *at, size_t which, gw_value *other)
{
    gw_value *args[GW_MAX_OP_ARGS];
    for (size_t i = 0; i < at->args.count; i++)
        args[i] = i == which ? other : at->args.items[i];
    return gw_op_run(scope, at->op, (gw_args){at->args.count, args});
}

gw_value *gw_tangent_of_reduction(gw_scope *scope, gw_application *at, size_t which,
                                  gw_value *tangent, gw_value *dim, gw_value *keep)
{
    gw_value *ones =
        GW_RUN(add, (gw_value *)gw_tensor_zeros(scope, LAYOUT(at->result)), GW_INT_ARG(1));
    gw_value *slopes = gw_derivative_of(at->op)->backward(scope, at, which, ones);
    return GW_RUN(sum, GW_RUN(mul, slopes, tangent), dim, keep);
}
