#include "kernels/layout.h"

#include <inttypes.h>
#include <stdio.h>

bool gw_layout_make(gw_scope *scope, gw_dtype dtype, gw_shape shape, gw_layout *layout)
{
    *layout = (gw_layout){.dtype = dtype, .device = gw_scope_device(scope)};
    if ((unsigned)dtype >= GW_DTYPE_COUNT)
        return gw_fail(scope, GW_ERR_INVALID, "%d is not a tensor type", (int)dtype);
    if (shape.rank > GW_MAX_RANK)
        return gw_fail(scope, GW_ERR_LIMIT, "a tensor has at most %d dimensions, not %zu",
                       GW_MAX_RANK, shape.rank);
    if (shape.rank && !shape.dims)
        return gw_fail(scope, GW_ERR_INVALID, "the shape's sizes are NULL");
    for (; layout->rank < shape.rank; layout->rank++)
        layout->dims[layout->rank] = shape.dims[layout->rank];
    return gw_ok(scope);
}

bool gw_layout_count(gw_scope *scope, const gw_layout *layout, size_t *count)
{
    /* A size of 0 counts as 1 toward the limit, so no product of sizes can overflow later. */
    int64_t bytes = (int64_t)gw_dtype_size(layout->dtype);
    *count = 1;
    for (size_t i = 0; i < layout->rank; i++) {
        int64_t size = layout->dims[i];
        if (size < 0)
            return gw_fail(scope, GW_ERR_INVALID, "%s has a negative size", GW_SHOW(layout));
        if (__builtin_mul_overflow(bytes, size ? size : 1, &bytes) || bytes > GW_MAX_TENSOR_BYTES)
            return gw_fail(scope, GW_ERR_LIMIT, "%s is over the limit of %" PRId64 " GiB a tensor",
                           GW_SHOW(layout), GW_MAX_TENSOR_BYTES >> 30);
        *count *= (size_t)size;
    }
    return gw_ok(scope);
}

bool gw_same_shape(const gw_layout *a, const gw_layout *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof a->dims[0]) == 0;
}

bool gw_layout_equal(const gw_layout *a, const gw_layout *b)
{
    return a->dtype == b->dtype && gw_same_shape(a, b);
}

bool gw_layouts_clash(gw_scope *scope, const gw_layout *a, const gw_layout *b, const char *problem)
{
    return gw_fail(scope, GW_ERR_INVALID, "%s and %s %s", GW_SHOW(a), GW_SHOW(b), problem);
}

bool gw_layout_axis(gw_scope *scope, const gw_layout *layout, int64_t dim, size_t *axis)
{
    int64_t rank = (int64_t)layout->rank;
    *axis = 0;
    if (dim < -rank || dim >= rank)
        return gw_fail(scope, GW_ERR_INVALID, "%s has no dimension %" PRId64, GW_SHOW(layout), dim);
    *axis = (size_t)(dim < 0 ? dim + rank : dim);
    return true;
}

void gw_layout_drop(gw_layout *layout, size_t axis)
{
    for (layout->rank--; axis < layout->rank; axis++)
        layout->dims[axis] = layout->dims[axis + 1];
}

bool gw_layout_broadcast(gw_layout *joint, const gw_layout *other)
{
    if (joint->rank < other->rank) {
        size_t added = other->rank - joint->rank;
        for (size_t i = other->rank; i-- > 0;)
            joint->dims[i] = i < added ? 1 : joint->dims[i - added];
        joint->rank = other->rank;
    }
    for (size_t i = 0; i < other->rank; i++) {
        int64_t *size = &joint->dims[joint->rank - other->rank + i];
        if (*size == 1)
            *size = other->dims[i];
        else if (other->dims[i] != 1 && other->dims[i] != *size)
            return false;
    }
    return true;
}

bool gw_broadcasts_to(const gw_layout *small, const gw_layout *large)
{
    gw_layout joint = *large;
    return gw_layout_broadcast(&joint, small) && gw_same_shape(&joint, large);
}

gw_axis_view gw_view_around(const gw_layout *layout, int64_t dim)
{
    size_t axis = (size_t)(dim < 0 ? dim + (int64_t)layout->rank : dim);
    gw_axis_view view = {.outer = 1, .size = (size_t)layout->dims[axis], .inner = 1};
    for (size_t i = 0; i < axis; i++)
        view.outer *= (size_t)layout->dims[i];
    for (size_t i = axis + 1; i < layout->rank; i++)
        view.inner *= (size_t)layout->dims[i];
    return view;
}

static gw_layout_text format(const char *device, const char *type, gw_shape shape)
{
    gw_layout_text shown;
    char *at = shown.text;
    const char *end = shown.text + sizeof shown.text;
    at += snprintf(at, (size_t)(end - at), "%s%s[", device, type);
    for (size_t i = 0; i < shape.rank; i++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, i ? ", " : "", shape.dims[i]);
    snprintf(at, (size_t)(end - at), "]");
    return shown;
}

gw_layout_text gw_layout_format(const gw_layout *layout)
{
    const char *device = layout->device == GW_DEVICE_META ? "meta " : "";
    return format(gw_is_gpu(layout->device) ? "cuda " : device, gw_dtype_name(layout->dtype),
                  gw_layout_shape(layout));
}

gw_layout_text gw_shape_format(gw_shape shape)
{
    return format("", "", shape);
}

gw_value *gw_shape_to_list(gw_scope *scope, gw_shape shape)
{
    gw_layout checked;
    gw_value *sizes[GW_MAX_RANK];
    if (!gw_layout_make(scope, GW_F32, shape, &checked))
        return NULL;
    for (size_t i = 0; i < checked.rank; i++)
        sizes[i] = gw_int(scope, checked.dims[i]);
    return gw_list(scope, (gw_args){checked.rank, sizes});
}

void gw_layout_read_shape(gw_scope *scope, gw_layout *layout, gw_args sizes)
{
    if (sizes.count > GW_MAX_RANK)
        gw_fail(scope, GW_ERR_LIMIT, "a tensor has at most %d dimensions", GW_MAX_RANK);
    for (layout->rank = 0; layout->rank < sizes.count && gw_ok(scope); layout->rank++)
        layout->dims[layout->rank] = gw_as_int(scope, sizes.items[layout->rank]);
}
