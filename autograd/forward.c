#include "autograd/forward.h"

#include "autograd/apply.h"
#include "kernels/device.h"

#include <gradwire/autograd.h>

bool gw_any_tangent(gw_args values)
{
    for (size_t i = 0; i < values.count; i++) {
        if (gw_tangent_of(values.items[i]))
            return true;
    }
    return false;
}

static gw_value *by_linearity(gw_scope *scope, const gw_application *at)
{
    gw_row args = {.scope = scope};
    for (size_t i = 0; i < at->args.count; i++) {
        gw_value *arg = at->args.items[i];
        if (gw_tangent_of(arg))
            arg = (gw_value *)gw_packed(scope, (gw_tensor *)gw_tangent_of(arg));
        else if (gw_if_tensor(arg) && gw_dtype_is_float(LAYOUT(arg)->dtype))
            arg = (gw_value *)gw_tensor_zeros(scope, LAYOUT(arg));
        gw_row_add(&args, arg);
    }
    return gw_op_run(scope, at->op, gw_row_args(&args));
}

static gw_value *by_shares(gw_scope *scope, gw_application *at, gw_rule *rule)
{
    gw_value *total = NULL;
    for (size_t i = 0; i < at->args.count && gw_ok(scope); i++) {
        gw_value *tangent = gw_tangent_of(at->args.items[i]);
        gw_value *share = tangent ? rule(scope, at, i, tangent) : NULL;
        if (share)
            total = total ? GW_RUN(add, total, share) : share;
    }
    if (total && LAYOUT(total)->dtype != LAYOUT(at->result)->dtype)
        total = GW_RUN(cast, total, GW_INT_ARG(LAYOUT(at->result)->dtype));
    total = (gw_value *)gw_moved(scope, (gw_tensor *)total, LAYOUT(at->result)->device);
    return GW_RUN(expand, total, GW_SHAPE_LIKE(at->result));
}

void gw_find_tangent(gw_scope *scope, gw_application *at)
{
    if (!gw_ok(scope) || !gw_any_tangent(at->args))
        return;
    gw_scope work;
    gw_scope_init_child(&work, scope);
    gw_rule *rule = gw_derivative_of(at->op)->forward;
    gw_value *tangent = rule ? by_shares(&work, at, rule) : by_linearity(&work, at);
    ((gw_tensor *)at->result)->history.tangent = gw_object_retain(tangent);
    gw_scope_leave_child(&work, scope, NULL);
}

void gw_set_tangent(gw_scope *scope, gw_tensor *tensor, gw_value *tangent)
{
    const gw_tensor *given = gw_as_tensor(scope, tangent);
    if (!given)
        return;
    if (!gw_dtype_is_float(tensor->layout.dtype) ||
        !gw_layout_equal(&tensor->layout, &given->layout))
        gw_layouts_clash(scope, &tensor->layout, &given->layout,
                         "are not floating point and a tangent of its type and shape");
    gw_object_release(tensor->history.tangent);
    tensor->history.tangent =
        gw_object_retain(gw_snapshot(scope, gw_moved(scope, given, tensor->layout.device)));
}

gw_value *gw_dual(gw_scope *scope, gw_value *tensor, gw_value *tangent)
{
    gw_value *dual = GW_APPLY(clone, tensor);
    if (!dual)
        return NULL;
    gw_set_tangent(scope, (gw_tensor *)dual, tangent);
    gw_error_locate(&scope->error, "dual");
    return gw_ok(scope) ? dual : NULL;
}

gw_value *gw_tangent(gw_scope *scope, gw_value *tensor)
{
    gw_value *tangent =
        gw_as_tensor(scope, tensor) ? gw_tangent_of(gw_up_to_date(scope, tensor)) : NULL;
    return tangent ? (gw_value *)gw_snapshot(scope, (gw_tensor *)tangent) : gw_nil(scope);
}
