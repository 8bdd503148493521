/* The ops of views.h, with their derivatives. */
#include "autograd/apply.h"
#include "autograd/ops.h"

#include <gradwire/factories.h>
#include <gradwire/views.h>
#include <inttypes.h>

enum { MOST_PIECES = 1 << 16 };

GW_RULE(unchanged)
{
    return change;
}

/* For an op that undoes itself. */
GW_RULE(again)
{
    return gw_run_with(scope, at, which, change);
}

GW_RULE(reshaped_back)
{
    return GW_RUN(reshape, change, GW_SHAPE_LIKE(ARG(0)));
}

/* Like gw_shape_to_list, but a failure names the op. */
static gw_value *list_for(gw_scope *scope, gw_op op, gw_shape shape)
{
    gw_value *list = NULL;
    if (gw_ok(scope) && !(list = gw_shape_to_list(scope, shape)))
        gw_error_locate(&scope->error, "%s", gw_op_name(op));
    return list;
}
#define APPLY_TO_SHAPE(op, shape) GW_APPLY(op, x, list_for(scope, GW_OP_##op, shape))

gw_value *gw_detach(gw_scope *scope, gw_value *x)
{
    return GW_APPLY(detach, x);
}
GW_NO_DERIVATIVE(detach);

gw_value *gw_clone(gw_scope *scope, gw_value *x)
{
    return GW_APPLY(clone, x);
}
GW_SYMMETRIC(clone, unchanged, "");

gw_value *gw_t(gw_scope *scope, gw_value *x)
{
    return GW_APPLY(t, x);
}
GW_LINEAR(t, again, "");

gw_value *gw_transpose(gw_scope *scope, gw_value *x, int dim, int other)
{
    return GW_APPLY(transpose, x, GW_INT_ARG(dim), GW_INT_ARG(other));
}
GW_LINEAR(transpose, again, "");

gw_value *gw_permute(gw_scope *scope, gw_value *x, gw_shape order)
{
    return APPLY_TO_SHAPE(permute, order);
}

GW_RULE(of_permute)
{
    gw_args order = gw_items(scope, ARG(1));
    int64_t inverse[GW_MAX_RANK] = {0};
    for (size_t i = 0, axis; i < order.count; i++) {
        if (gw_layout_axis(scope, LAYOUT(ARG(0)), gw_as_int(scope, order.items[i]), &axis))
            inverse[axis] = (int64_t)i;
    }
    return GW_RUN(permute, change, gw_shape_to_list(scope, (gw_shape){order.count, inverse}));
}
GW_LINEAR(permute, of_permute, "");

gw_value *gw_view(gw_scope *scope, gw_value *x, gw_shape shape)
{
    return APPLY_TO_SHAPE(view, shape);
}
GW_LINEAR(view, reshaped_back, "");

gw_value *gw_reshape(gw_scope *scope, gw_value *x, gw_shape shape)
{
    return APPLY_TO_SHAPE(reshape, shape);
}
GW_LINEAR(reshape, reshaped_back, "");

gw_value *gw_flatten(gw_scope *scope, gw_value *x, int first, int last)
{
    return GW_APPLY(flatten, x, GW_INT_ARG(first), GW_INT_ARG(last));
}
GW_LINEAR(flatten, reshaped_back, "");

gw_value *gw_unflatten(gw_scope *scope, gw_value *x, int dim, gw_shape sizes)
{
    return GW_APPLY(unflatten, x, GW_INT_ARG(dim), list_for(scope, GW_OP_unflatten, sizes));
}
GW_LINEAR(unflatten, reshaped_back, "");

gw_value *gw_expand(gw_scope *scope, gw_value *x, gw_shape shape)
{
    return APPLY_TO_SHAPE(expand, shape);
}
GW_SYMMETRIC(expand, unchanged, "");

gw_value *gw_squeeze(gw_scope *scope, gw_value *x, int dim)
{
    return GW_APPLY(squeeze, x, GW_INT_ARG(dim));
}
GW_LINEAR(squeeze, reshaped_back, "");

gw_value *gw_unsqueeze(gw_scope *scope, gw_value *x, int dim)
{
    return GW_APPLY(unsqueeze, x, GW_INT_ARG(dim));
}
GW_LINEAR(unsqueeze, reshaped_back, "");

gw_value *gw_select(gw_scope *scope, gw_value *x, int dim, int64_t index)
{
    return GW_APPLY(select, x, GW_INT_ARG(dim), GW_INT_ARG(index));
}
GW_PART(select);

gw_value *gw_slice(gw_scope *scope, gw_value *x, int dim, int64_t start, int64_t stop)
{
    return GW_APPLY(slice, x, GW_INT_ARG(dim), GW_INT_ARG(start), GW_INT_ARG(stop));
}
GW_PART(slice);

gw_value *gw_split(gw_scope *scope, gw_value *x, int dim, int64_t size)
{
    if (!gw_ok(scope))
        return NULL;
    int64_t total =
        gw_kind_of(x) == GW_REFERENCE ? gw_size_on_owner(scope, x, dim) : gw_size(scope, x, dim);
    if (size < 1)
        gw_fail(scope, GW_ERR_INVALID, "a piece cannot have %" PRId64 " entries", size);
    else if ((total - 1) / size >= MOST_PIECES)
        gw_fail(scope, GW_ERR_LIMIT, "%" PRId64 " entries make over %d pieces of %" PRId64, total,
                MOST_PIECES, size);
    gw_error_locate(&scope->error, "split");
    gw_row pieces = {.scope = scope};
    for (int64_t start = 0; (start < total || !pieces.count) && gw_ok(scope);) {
        int64_t stop = size < total - start ? start + size : total;
        gw_row_add(&pieces,
                   GW_APPLY(slice, x, GW_INT_ARG(dim), GW_INT_ARG(start), GW_INT_ARG(stop)));
        start = stop;
    }
    return gw_list(scope, gw_row_args(&pieces));
}

gw_value *gw_diagonal(gw_scope *scope, gw_value *x, int64_t offset, int dim, int other)
{
    return GW_APPLY(diagonal, x, GW_INT_ARG(offset), GW_INT_ARG(dim), GW_INT_ARG(other));
}
GW_PART(diagonal);

gw_value *gw_as_strided(gw_scope *scope, gw_value *x, gw_shape shape, gw_shape strides,
                        int64_t offset)
{
    return GW_APPLY(as_strided, x, list_for(scope, GW_OP_as_strided, shape),
                    list_for(scope, GW_OP_as_strided, strides), GW_INT_ARG(offset));
}

/* The same view of the elements' numbers says where each gradient goes, even if some repeat. */
GW_RULE(of_as_strided)
{
    int64_t count = (int64_t)((const gw_tensor *)ARG(0))->count;
    gw_value *places = gw_run_with(scope, at, 0, gw_arange(scope, GW_I64, 0, (double)count, 1));
    return reshaped_back(scope, at, which,
                         GW_RUN(index_add, gw_as_vector(scope, change), GW_INT_ARG(0),
                                gw_as_vector(scope, places), GW_SHAPE_ARG(count)));
}
GW_LINEAR(as_strided, of_as_strided, "");

/* A change in place through a view is recorded as this op. */
GW_RULE(of_overwrite)
{
    return which ? GW_RUN(as_strided, GW_RUN(clone, change), ARG(2), ARG(3), ARG(4))
                 : GW_RUN(overwrite, change, GW_INT_ARG(0), ARG(2), ARG(3), ARG(4));
}

GW_RULE(through_overwrite)
{
    return which ? GW_RUN(overwrite, (gw_value *)gw_tensor_zeros(scope, LAYOUT(ARG(0))), change,
                          ARG(2), ARG(3), ARG(4))
                 : of_overwrite(scope, at, which, change);
}
GW_DERIVATIVE(overwrite, of_overwrite, through_overwrite, "");
