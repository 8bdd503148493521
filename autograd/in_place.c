/* Changes in place. One that no derivative depends on just writes. Any other is recorded as the
 * same op into a new tensor, whose elements and history the root of x then takes over. */
#include "autograd/anomaly.h"
#include "autograd/apply.h"
#include "autograd/recording.h"
#include "autograd/tracing.h"

#include <gradwire/ops.h>

static bool has_history(const gw_scope *scope, const gw_tensor *tensor)
{
    return tensor && (tensor->history.tangent || gw_has_gradient(scope, tensor));
}

static gw_value *rewritten_root(gw_scope *scope, gw_op op, gw_tensor *x, gw_value *b,
                                const void *caller)
{
    gw_tensor *root = x->root;
    /* What the op saves must not be the tensor that is about to change. */
    if (gw_if_tensor(b) && ((gw_tensor *)b)->root == root)
        b = gw_apply_op(scope, GW_OP_clone, GW_ARGS(b), caller);
    if (op != GW_OP_copy) {
        gw_value *before = gw_apply_op(scope, GW_OP_clone, GW_ARGS(&x->value), caller);
        b = gw_apply_op(scope, op, GW_ARGS(before, b), caller);
        if (!b || (x == root && LAYOUT(b)->dtype == x->layout.dtype))
            return b;
    }
    return gw_apply_op(scope, GW_OP_overwrite,
                       GW_ARGS(&root->value, b, GW_SHAPE_LIKE(x),
                               gw_shape_to_list(scope, gw_strides_of(scope, &x->value)),
                               GW_INT_ARG(x->offset)),
                       caller);
}

static void rewrite(gw_scope *scope, gw_op op, const char *name, gw_tensor *x, gw_value *b,
                    const void *caller)
{
    gw_tensor *root = x->root;
    if (x->history.is_detached)
        gw_fail(scope, GW_ERR_INVALID,
                "%s is detached, or a view from under .no_grad, and cannot take on a gradient: "
                "clone it",
                GW_SHOW(&x->layout));
    else if (root->history.leaf && scope->context)
        gw_fail(scope, GW_ERR_INVALID,
                "%s is a leaf or a view of one, and can only change under .no_grad",
                GW_SHOW(&x->layout));
    const gw_tensor *whole = (gw_tensor *)rewritten_root(scope, op, x, b, caller);
    if (!whole)
        return;
    gw_tensor_take_elements(root, whole, name);
    if (scope->context) {
        root->history.tape = whole->history.tape;
        root->history.entry = whole->history.entry;
    }
    gw_object_release(root->history.tangent);
    root->history.tangent = gw_object_retain(whole->history.tangent);
    root->history.rewrites++;
}

static void change(gw_scope *scope, gw_op op, const char *name, gw_tensor *x, gw_value *b,
                   const void *caller)
{
    b = gw_up_to_date(scope, b);
    b = gw_if_tensor(b) && gw_has_elements(x) ? gw_apply_move(scope, b, x->layout.device, caller)
                                              : b;
    bool is_followed = has_history(scope, gw_if_tensor(b)) ||
                       (!x->history.is_detached && has_history(scope, x->root));
    if (is_followed && gw_dtype_is_float(x->layout.dtype)) {
        if (gw_op_fits_in_place(scope, op, x, b))
            rewrite(scope, op, name, x, b, caller);
        gw_error_locate(&scope->error, "%s", name);
        return;
    }
    gw_place place = gw_take_place(scope, caller);
    gw_span span;
    gw_span_begin(scope, &span, GW_SPAN_OP);
    if (gw_op_run_in_place(scope, op, x, b, name) && place.number)
        gw_check_for_nan(scope, &x->value, GW_ARGS(b));
    gw_end_op_span(scope, &span, name, GW_ARGS(&x->value, b), NULL);
    gw_locate_op(&scope->error, name, place, scope->modes);
}

static gw_value *in_place(gw_scope *scope, gw_op op, const char *name, gw_value *x, gw_value *b,
                          const void *caller)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope work;
    gw_scope_init_child(&work, scope);
    gw_tensor *target = gw_as_tensor(&work, x);
    if (target)
        change(&work, op, name, target, b, caller);
    else
        gw_error_locate(&work.error, "%s", name);
    gw_scope_leave_child(&work, scope, NULL);
    return gw_ok(scope) ? x : NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are definitions */
#define IN_PLACE(function, op)                                                                     \
    gw_value *gw_##function(gw_scope *scope, gw_value *x, gw_value *b)                             \
    {                                                                                              \
        return in_place(scope, GW_OP_##op, #function, x, b, GW_CALLER);                            \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

IN_PLACE(add_in_place, add)
IN_PLACE(sub_in_place, sub)
IN_PLACE(mul_in_place, mul)
IN_PLACE(div_in_place, div)
IN_PLACE(pow_in_place, pow)
IN_PLACE(assign, copy)
