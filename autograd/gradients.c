#include "autograd/gradients.h"

#include "kernels/sparse.h"

static gw_value *sum(gw_scope *scope, gw_value *a, gw_value *b)
{
    if (gw_kind_of(a) == GW_NIL || gw_kind_of(b) == GW_NIL)
        return gw_kind_of(a) == GW_NIL ? b : a;
    if (a->kind == GW_SPARSE && b->kind == GW_SPARSE)
        return gw_sparse_sum(scope, a, b);
    if (a->kind != GW_LIST)
        return GW_RUN(add, gw_to_dense(scope, a), gw_to_dense(scope, b));
    gw_args these = gw_items(scope, a);
    gw_args those = gw_items(scope, b);
    gw_row sums = {.scope = scope};
    for (size_t i = 0; i < these.count && gw_ok(scope); i++)
        gw_row_add(&sums, sum(scope, these.items[i], gw_arg(scope, those, i)));
    return gw_list(scope, gw_row_args(&sums));
}

static bool can_add_in_place(const gw_scope *scope, const gw_tensor *total, const gw_tensor *more)
{
    return total && more && gw_tensor_is_private(total) &&
           (!gw_has_elements(total) ||
            (gw_has_elements(more) && gw_scope_device(scope) != GW_DEVICE_META));
}

static void replace(gw_scope *scope, gw_value **total, gw_value *other)
{
    if (!gw_ok(scope))
        return;
    gw_keep(other);
    gw_release(*total);
    *total = other;
}

void gw_gradient_add(gw_scope *scope, gw_value **total, gw_value *more)
{
    if (gw_kind_of(more) == GW_NIL || !gw_ok(scope))
        return;
    if (!*total) {
        *total = gw_keep(more);
        return;
    }
    gw_scope adding;
    gw_scope_init_child(&adding, scope);
    gw_layout layout;
    if ((*total)->kind != GW_LIST && gw_layout_of(&adding, *total, &layout))
        more = gw_moved_if_tensor(&adding, more, layout.device);
    if (can_add_in_place(scope, gw_if_tensor(*total), gw_if_tensor(more)))
        gw_op_run_in_place(&adding, GW_OP_add, (gw_tensor *)*total, more, "backward");
    else
        replace(&adding, total, sum(&adding, *total, more));
    gw_scope_leave_child(&adding, scope, NULL);
}

static gw_value *scaled(gw_scope *scope, gw_value *gradient, gw_value *factor)
{
    if (gradient->kind != GW_SPARSE)
        return GW_RUN(mul, gradient, factor);
    return gw_sparse_of(scope, gw_sparse_height(scope, gradient),
                        gw_sparse_raw_indices(scope, gradient),
                        GW_RUN(mul, gw_sparse_values(scope, gradient), factor));
}

void gw_gradient_scale(gw_scope *scope, gw_value **total, gw_value *factor)
{
    gw_tensor *dense = gw_if_tensor(*total);
    gw_scope scaling;
    gw_scope_init_child(&scaling, scope);
    if (can_add_in_place(scope, dense, dense))
        gw_op_run_in_place(&scaling, GW_OP_mul, dense, factor, "clipping");
    else if (*total)
        replace(&scaling, total, scaled(&scaling, *total, factor));
    gw_scope_leave_child(&scaling, scope, NULL);
}

static gw_value *writable_total(gw_scope *scope, gw_value *total, const gw_layout *layout)
{
    gw_tensor *own = total ? gw_tensor_create(scope, layout) : gw_tensor_zeros(scope, layout);
    if (own && total)
        gw_copy_into(scope, own, gw_to_dense(scope, total));
    return (gw_value *)own;
}

void gw_gradient_add_part(gw_scope *scope, gw_value **total, const gw_application *view,
                          gw_value *gradient)
{
    gw_scope adding;
    gw_scope_init_child(&adding, scope);
    gw_layout layout = *LAYOUT(view->args.items[0]);
    gw_layout before = *LAYOUT(gradient);
    if (*total)
        gw_layout_of(&adding, *total, &before);
    bool is_real = before.device != GW_DEVICE_META && gw_has_elements((gw_tensor *)gradient);
    is_real &= gw_scope_device(scope) != GW_DEVICE_META;
    layout.device = is_real ? LAYOUT(gradient)->device : GW_DEVICE_META;
    if (!can_add_in_place(scope, gw_if_tensor(*total), (gw_tensor *)gradient))
        replace(&adding, total, writable_total(&adding, *total, &layout));
    gw_value *place = gw_run_with(&adding, view, 0, *total);
    if (place)
        gw_op_run_in_place(&adding, GW_OP_add, (gw_tensor *)place, gradient, "backward");
    gw_scope_leave_child(&adding, scope, NULL);
}

gw_value *gw_gradient_conformed(gw_scope *scope, gw_value *gradient, const gw_layout *layout)
{
    if (gw_if_tensor(gradient) && !gw_same_shape(LAYOUT(gradient), layout))
        gradient = GW_RUN(sum_to, gradient, gw_shape_to_list(scope, gw_layout_shape(layout)));
    if (gw_if_tensor(gradient) && LAYOUT(gradient)->dtype != layout->dtype)
        gradient = GW_RUN(cast, gradient, GW_INT_ARG(layout->dtype));
    return gw_moved_if_tensor(scope, gradient, layout->device);
}

void gw_gradient_move(gw_scope *scope, gw_value **total, gw_device device)
{
    gw_layout layout;
    if ((*total)->kind == GW_LIST || !gw_layout_of(scope, *total, &layout) ||
        layout.device == device)
        return;
    gw_scope moving;
    gw_scope_init_child(&moving, scope);
    replace(&moving, total, gw_moved_if_tensor(&moving, *total, device));
    gw_scope_leave_child(&moving, scope, NULL);
}

static gw_value *copy_one(gw_scope *scope, gw_value *tensor, void *unused)
{
    (void)unused;
    if (tensor->kind == GW_TENSOR)
        return (gw_value *)gw_snapshot(scope, (gw_tensor *)tensor);
    return gw_sparse_of(scope, gw_sparse_height(scope, tensor),
                        GW_RUN(clone, gw_sparse_raw_indices(scope, tensor)),
                        GW_RUN(clone, gw_sparse_values(scope, tensor)));
}

gw_value *gw_gradient_copy(gw_scope *scope, gw_value *gradient)
{
    return gw_map_tensors(scope, gradient, copy_one, NULL);
}

bool gw_gradient_fits(gw_scope *scope, const gw_value *gradient, const gw_layout *layout)
{
    gw_layout given;
    return gw_layout_of(scope, gradient, &given) &&
           (gw_layout_equal(&given, layout) ||
            gw_fail(scope, GW_ERR_INVALID, "a gradient of %s came for a tensor of %s",
                    GW_SHOW(&given), GW_SHOW(layout)));
}
