/* The VIEW rows of the op table. */
#include "kernels/ops.h"

#include <inttypes.h>

static gw_tensor *alias_along(gw_scope *scope, const gw_operands *in, int64_t dim, size_t *axis)
{
    return gw_layout_axis(scope, gw_operand(in, 0), dim, axis)
               ? gw_tensor_alias(scope, in->tensor[0])
               : NULL;
}

static void drop(gw_tensor *view, size_t axis)
{
    for (size_t i = axis; i + 1 < view->layout.rank; i++)
        view->strides[i] = view->strides[i + 1];
    gw_layout_drop(&view->layout, axis);
}

static void set(gw_tensor *view, size_t axis, int64_t size, int64_t stride)
{
    view->layout.dims[axis] = size;
    view->strides[axis] = stride;
}

static void take(gw_tensor *view, size_t axis, const gw_tensor *x, size_t from)
{
    set(view, axis, x->layout.dims[from], x->strides[from]);
}

static gw_tensor *refuse(gw_scope *scope, const gw_operands *in, const char *problem)
{
    gw_fail(scope, GW_ERR_INVALID, "%s %s %s", GW_SHOW(gw_operand(in, 0)), problem,
            GW_SHOW_SHAPE(gw_layout_shape(&in->lists[0])));
    return NULL;
}

gw_tensor *gw_view_detach(gw_scope *scope, const gw_operands *in)
{
    return gw_tensor_alias(scope, in->tensor[0]);
}

static gw_tensor *swap(gw_scope *scope, const gw_operands *in, int64_t dim, int64_t other_dim)
{
    size_t axis;
    size_t other;
    gw_tensor *view = alias_along(scope, in, dim, &axis);
    if (!view || !gw_layout_axis(scope, &view->layout, other_dim, &other))
        return NULL;
    take(view, axis, in->tensor[0], other);
    take(view, other, in->tensor[0], axis);
    return view;
}

gw_tensor *gw_view_t(gw_scope *scope, const gw_operands *in)
{
    const gw_layout *x = gw_operand(in, 0);
    if (x->rank > 2)
        gw_fail(scope, GW_ERR_INVALID, "%s has more than two dimensions", GW_SHOW(x));
    return x->rank == 2 ? swap(scope, in, 0, 1) : gw_view_detach(scope, in);
}

gw_tensor *gw_view_transpose(gw_scope *scope, const gw_operands *in)
{
    return swap(scope, in, in->integer[1], in->integer[2]);
}

gw_tensor *gw_view_permute(gw_scope *scope, const gw_operands *in)
{
    const gw_tensor *x = in->tensor[0];
    const gw_layout *order = &in->lists[0];
    gw_tensor *view = gw_tensor_alias(scope, x);
    unsigned taken = 0;
    size_t from;
    for (size_t i = 0; view && i < order->rank; i++) {
        if (!gw_layout_axis(scope, &x->layout, order->dims[i], &from))
            return NULL;
        taken |= 1U << from;
        take(view, i, x, from);
    }
    bool has_each_once = order->rank == x->layout.rank && taken + 1 == 1U << order->rank;
    return has_each_once ? view : refuse(scope, in, "does not have just the dimensions");
}

/* Fills in a size of -1. */
static bool read_shape(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    *out = in->lists[0];
    out->dtype = in->dtype;
    out->device = gw_operand(in, 0)->device;
    size_t open = 0;
    while (open < out->rank && out->dims[open] != -1)
        open++;
    if (open < out->rank)
        out->dims[open] = 1;
    size_t given;
    size_t count = in->tensor[0]->count;
    if (!gw_layout_count(scope, out, &given))
        return false;
    if (open < out->rank && given && count % given == 0)
        out->dims[open] = (int64_t)(count / given);
    else if (open < out->rank || given != count)
        return refuse(scope, in, "has a different number of elements than");
    return true;
}

/* From the last dimension on, each new one is cut from a run of x's that lie evenly spaced. */
static bool find_strides(const gw_tensor *x, gw_tensor *view)
{
    size_t axis = x->layout.rank;
    int64_t run = 1;
    int64_t stride = 1;
    gw_tensor_set_row_major(view);
    for (size_t i = view->layout.rank; x->count && i-- > 0;) {
        int64_t size = view->layout.dims[i];
        while (run % size) {
            axis--;
            if (run == 1)
                stride = x->strides[axis];
            else if (x->layout.dims[axis] != 1 && x->strides[axis] != stride * run)
                return false;
            run *= x->layout.dims[axis];
        }
        view->strides[i] = stride;
        stride *= size;
        run /= size;
    }
    return true;
}

static gw_tensor *reshape(gw_scope *scope, const gw_operands *in, bool may_copy)
{
    const gw_tensor *x = in->tensor[0];
    gw_tensor *view = gw_tensor_alias(scope, x);
    if (!view || !read_shape(scope, in, &view->layout))
        return NULL;
    if (find_strides(x, view))
        return view;
    if (!may_copy)
        return refuse(scope, in, "has strides that only reshape, by a copy, can make into");
    gw_scope copying; /* so that the result is left as the buffer's one holder */
    gw_scope_init_child(&copying, scope);
    const gw_tensor *copy = gw_snapshot(&copying, x);
    return gw_scope_leave_child(
        &copying, scope, copy ? gw_tensor_over(&copying, &view->layout, copy->buffer) : NULL);
}

gw_tensor *gw_view_view(gw_scope *scope, const gw_operands *in)
{
    return reshape(scope, in, false);
}

gw_tensor *gw_view_reshape(gw_scope *scope, const gw_operands *in)
{
    return reshape(scope, in, true);
}

/* Reshapes x to have `middle` in place of its dimensions from `first` up to `end`. */
static gw_tensor *splice(gw_scope *scope, const gw_operands *in, size_t first, size_t end,
                         gw_shape middle)
{
    const gw_layout *x = gw_operand(in, 0);
    int64_t dims[2 * GW_MAX_RANK];
    size_t rank = 0;
    for (size_t i = 0; i < first; i++)
        dims[rank++] = x->dims[i];
    for (size_t i = 0; i < middle.rank; i++)
        dims[rank++] = middle.dims[i];
    for (size_t i = end; i < x->rank; i++)
        dims[rank++] = x->dims[i];
    gw_operands whole = *in;
    return gw_layout_make(scope, GW_U8, (gw_shape){rank, dims}, &whole.lists[0])
               ? reshape(scope, &whole, true)
               : NULL;
}

gw_tensor *gw_view_flatten(gw_scope *scope, const gw_operands *in)
{
    const gw_layout *x = gw_operand(in, 0);
    size_t first;
    size_t last;
    if (!gw_layout_axis(scope, x, in->integer[1], &first) ||
        !gw_layout_axis(scope, x, in->integer[2], &last))
        return NULL;
    if (first > last) {
        gw_fail(scope, GW_ERR_INVALID, "dimension %" PRId64 " of %s comes after %" PRId64,
                in->integer[1], GW_SHOW(x), in->integer[2]);
        return NULL;
    }
    int64_t size = 1;
    for (size_t i = first; i <= last; i++)
        size *= x->dims[i];
    return splice(scope, in, first, last + 1, GW_SHAPE(size));
}

gw_tensor *gw_view_unflatten(gw_scope *scope, const gw_operands *in)
{
    const gw_layout *x = gw_operand(in, 0);
    size_t axis;
    if (!gw_layout_axis(scope, x, in->integer[1], &axis))
        return NULL;
    /* As if that dimension stood alone, since the others may be empty. */
    gw_operands alone = *in;
    alone.tensor[0] = gw_tensor_outline(scope, &(gw_layout){x->dtype, .rank = 1, {x->dims[axis]}});
    const gw_tensor *parts = alone.tensor[0] ? reshape(scope, &alone, false) : NULL;
    return parts ? splice(scope, in, axis, axis + 1, gw_layout_shape(&parts->layout)) : NULL;
}

gw_tensor *gw_view_expand(gw_scope *scope, const gw_operands *in)
{
    const gw_tensor *x = in->tensor[0];
    const gw_layout *wanted = &in->lists[0];
    gw_tensor *view = gw_tensor_alias(scope, x);
    if (!view || wanted->rank < x->layout.rank)
        return refuse(scope, in, "does not broadcast to");
    size_t added = wanted->rank - x->layout.rank;
    view->layout.rank = wanted->rank;
    for (size_t i = 0; i < wanted->rank; i++) {
        int64_t size = wanted->dims[i];
        if (i >= added && (size == -1 || size == x->layout.dims[i - added]))
            take(view, i, x, i - added);
        else if (i < added || x->layout.dims[i - added] == 1)
            set(view, i, size, 0);
        else
            return refuse(scope, in, "does not broadcast to");
    }
    return view;
}

gw_tensor *gw_view_squeeze(gw_scope *scope, const gw_operands *in)
{
    size_t axis;
    gw_tensor *view = alias_along(scope, in, in->integer[1], &axis);
    if (view && view->layout.dims[axis] == 1)
        drop(view, axis);
    return view;
}

gw_tensor *gw_view_unsqueeze(gw_scope *scope, const gw_operands *in)
{
    const gw_tensor *x = in->tensor[0];
    int64_t rank = (int64_t)x->layout.rank + 1;
    int64_t dim = in->integer[1];
    if (rank > GW_MAX_RANK)
        gw_fail(scope, GW_ERR_LIMIT, "%s already has the most dimensions that a tensor can",
                GW_SHOW(&x->layout));
    if (dim < -rank || dim >= rank)
        gw_fail(scope, GW_ERR_INVALID, "%s has no place for a dimension %" PRId64,
                GW_SHOW(&x->layout), dim);
    gw_tensor *view = gw_tensor_alias(scope, x);
    if (!view)
        return NULL;
    size_t axis = (size_t)(dim < 0 ? dim + rank : dim);
    for (size_t i = axis; i < x->layout.rank; i++)
        take(view, i + 1, x, i);
    set(view, axis, 1, axis < x->layout.rank ? x->layout.dims[axis] * x->strides[axis] : 1);
    view->layout.rank++;
    return view;
}

gw_tensor *gw_view_select(gw_scope *scope, const gw_operands *in)
{
    size_t axis;
    gw_tensor *view = alias_along(scope, in, in->integer[1], &axis);
    if (!view)
        return NULL;
    int64_t size = view->layout.dims[axis];
    int64_t index = in->integer[2];
    if (index < -size || index >= size) {
        gw_fail(scope, GW_ERR_INVALID, "dimension %zu of %s has no index %" PRId64, axis,
                GW_SHOW(&view->layout), index);
        return NULL;
    }
    view->offset += (index < 0 ? index + size : index) * view->strides[axis];
    drop(view, axis);
    return view;
}

static int64_t slice_bound(int64_t bound, int64_t size)
{
    if (bound < 0)
        return bound < -size ? 0 : bound + size;
    return bound < size ? bound : size;
}

/* Returns how many entries are left from `start` on. */
static int64_t skip(gw_tensor *view, size_t axis, int64_t start)
{
    view->offset += start * view->strides[axis];
    return view->layout.dims[axis] - start;
}

gw_tensor *gw_view_slice(gw_scope *scope, const gw_operands *in)
{
    size_t axis;
    gw_tensor *view = alias_along(scope, in, in->integer[1], &axis);
    if (!view)
        return NULL;
    int64_t start = slice_bound(in->integer[2], view->layout.dims[axis]);
    int64_t stop = slice_bound(in->integer[3], view->layout.dims[axis]);
    skip(view, axis, start);
    view->layout.dims[axis] = stop > start ? stop - start : 0;
    return view;
}

gw_tensor *gw_view_diagonal(gw_scope *scope, const gw_operands *in)
{
    size_t down;
    size_t across;
    gw_tensor *view = alias_along(scope, in, in->integer[2], &down);
    if (!view || !gw_layout_axis(scope, &view->layout, in->integer[3], &across))
        return NULL;
    if (down == across) {
        gw_fail(scope, GW_ERR_INVALID, "both dimensions of %s are %zu", GW_SHOW(&view->layout),
                down);
        return NULL;
    }
    int64_t offset = in->integer[1];
    int64_t height = view->layout.dims[down];
    int64_t below = offset < 0 ? height - slice_bound(offset, height) : 0;
    int64_t above = offset > 0 ? slice_bound(offset, view->layout.dims[across]) : 0;
    int64_t rows = skip(view, down, below);
    int64_t columns = skip(view, across, above);
    int64_t stride = view->strides[down] + view->strides[across];
    drop(view, down > across ? down : across);
    drop(view, down > across ? across : down);
    int64_t size = rows < columns ? rows : columns;
    set(view, view->layout.rank++, size, size > 1 ? stride : 1);
    return view;
}

gw_tensor *gw_view_as_strided(gw_scope *scope, const gw_operands *in)
{
    const gw_tensor *x = in->tensor[0];
    const gw_layout *shape = &in->lists[0];
    const gw_layout *strides = &in->lists[1];
    if (!gw_is_contiguous(x))
        return refuse(scope, in, "is not contiguous, so clone it to make");
    gw_tensor *view = gw_tensor_alias(scope, x);
    if (!view)
        return NULL;
    view->layout.rank = shape->rank;
    memcpy(view->layout.dims, shape->dims, sizeof shape->dims);
    if (!gw_tensor_recount(scope, view))
        return NULL;
    gw_tensor_set_row_major(view); /* for the strides that are never followed */
    int64_t last = in->integer[3];
    bool is_inside = last >= 0 && strides->rank == shape->rank;
    for (size_t i = 0; is_inside && i < shape->rank; i++) {
        int64_t reach;
        is_inside = strides->dims[i] >= 0;
        if (!view->count || shape->dims[i] == 1)
            continue;
        view->strides[i] = strides->dims[i];
        is_inside = is_inside &&
                    !__builtin_mul_overflow(shape->dims[i] - 1, strides->dims[i], &reach) &&
                    !__builtin_add_overflow(last, reach, &last);
    }
    if (!is_inside || (view->count && last >= (int64_t)x->count)) {
        gw_fail(scope, GW_ERR_INVALID, "%s with strides %s from %" PRId64 " does not lie inside %s",
                GW_SHOW_SHAPE(gw_layout_shape(shape)), GW_SHOW_SHAPE(gw_layout_shape(strides)),
                in->integer[3], GW_SHOW(&x->layout));
        return NULL;
    }
    view->offset += view->count ? in->integer[3] : 0;
    return view;
}
