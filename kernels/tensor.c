#include "kernels/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[GW_DTYPE_COUNT] = {
    [GW_F32] = {"f32", 4}, [GW_F64] = {"f64", 8}, [GW_I64] = {"i64", 8},
    [GW_I32] = {"i32", 4}, [GW_U8] = {"u8", 1},
};

size_t gw_dtype_size(gw_dtype dtype)
{
    return dtypes[dtype].size;
}

const char *gw_dtype_name(gw_dtype dtype)
{
    return (unsigned)dtype < GW_DTYPE_COUNT ? dtypes[dtype].name : "an unknown type";
}

bool gw_layout_make(gw_scope *scope, gw_dtype dtype, gw_shape shape, gw_layout *layout)
{
    *layout = (gw_layout){.dtype = dtype};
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

bool gw_layout_equal(const gw_layout *a, const gw_layout *b)
{
    return a->dtype == b->dtype && a->device == b->device && a->rank == b->rank &&
           memcmp(a->dims, b->dims, a->rank * sizeof a->dims[0]) == 0;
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

gw_layout_text gw_layout_format(const gw_layout *layout)
{
    gw_layout_text shown;
    char *at = shown.text;
    const char *end = shown.text + sizeof shown.text;
    at += snprintf(at, (size_t)(end - at), "%s[", gw_dtype_name(layout->dtype));
    for (size_t i = 0; i < layout->rank; i++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, i ? ", " : "", layout->dims[i]);
    snprintf(at, (size_t)(end - at), "]");
    return shown;
}

static void destroy_tensor(void *self)
{
    gw_object_release(((gw_tensor *)self)->buffer);
}

static gw_tensor *create_without_buffer(gw_scope *scope, const gw_layout *layout)
{
    size_t count;
    if (!gw_layout_count(scope, layout, &count))
        return NULL;
    gw_tensor *tensor = gw_value_create(scope, GW_TENSOR, sizeof *tensor, destroy_tensor);
    if (tensor) {
        tensor->layout = *layout;
        tensor->count = count;
        tensor->value.weight += count * gw_dtype_size(layout->dtype);
    }
    return tensor;
}

gw_tensor *gw_tensor_create(gw_scope *scope, const gw_layout *layout)
{
    gw_tensor *tensor = create_without_buffer(scope, layout);
    if (!tensor)
        return NULL;
    tensor->buffer = gw_buffer_create(tensor->count * gw_dtype_size(layout->dtype));
    if (tensor->buffer)
        return tensor;
    gw_fail(scope, GW_ERR_NO_MEMORY, "out of memory for %s", GW_SHOW(layout));
    return NULL;
}

gw_tensor *gw_tensor_over(gw_scope *scope, const gw_layout *layout, gw_buffer *buffer)
{
    gw_tensor *tensor = create_without_buffer(scope, layout);
    if (!tensor)
        return NULL;
    if (buffer->size != tensor->count * gw_dtype_size(layout->dtype)) {
        gw_fail(scope, GW_ERR_INVALID, "%zu bytes do not make %s", buffer->size, GW_SHOW(layout));
        return NULL;
    }
    tensor->buffer = gw_object_retain(buffer);
    return tensor;
}

gw_tensor *gw_as_tensor(gw_scope *scope, const gw_value *value)
{
    return gw_value_expect(scope, value, GW_TENSOR) ? (gw_tensor *)value : NULL;
}

static gw_tensor *create_shaped(gw_scope *scope, gw_dtype dtype, gw_shape shape)
{
    gw_layout layout;
    return gw_layout_make(scope, dtype, shape, &layout) ? gw_tensor_create(scope, &layout) : NULL;
}

gw_value *gw_tensor_from(gw_scope *scope, gw_dtype dtype, gw_shape shape, const void *data)
{
    gw_tensor *tensor = create_shaped(scope, dtype, shape);
    if (!tensor || !tensor->count)
        return (gw_value *)tensor;
    if (!data)
        return gw_fail(scope, GW_ERR_INVALID, "the data for %s is NULL", GW_SHOW(&tensor->layout));
    memcpy(gw_elements(tensor), data, tensor->buffer->size);
    return &tensor->value;
}

gw_value *gw_zeros(gw_scope *scope, gw_dtype dtype, gw_shape shape)
{
    gw_tensor *tensor = create_shaped(scope, dtype, shape);
    if (tensor)
        memset(gw_elements(tensor), 0, tensor->buffer->size);
    return (gw_value *)tensor;
}

gw_tensor *gw_tensor_scalar(gw_scope *scope, gw_dtype dtype, double number)
{
    float narrow = (float)number;
    const void *data = dtype == GW_F32 ? (const void *)&narrow : &number;
    return (gw_tensor *)gw_tensor_from(scope, dtype, GW_SCALAR_SHAPE, data);
}

gw_dtype gw_dtype_of(gw_scope *scope, const gw_value *tensor)
{
    const gw_tensor *dense = gw_as_tensor(scope, tensor);
    return dense ? dense->layout.dtype : GW_F32;
}

gw_shape gw_shape_of(gw_scope *scope, const gw_value *tensor)
{
    const gw_tensor *dense = gw_as_tensor(scope, tensor);
    return dense ? gw_layout_shape(&dense->layout) : GW_SCALAR_SHAPE;
}

int64_t gw_size(gw_scope *scope, const gw_value *tensor, int dim)
{
    const gw_tensor *dense = gw_as_tensor(scope, tensor);
    size_t axis;
    return dense && gw_layout_axis(scope, &dense->layout, dim, &axis) ? dense->layout.dims[axis]
                                                                      : 0;
}

const void *gw_tensor_data(gw_scope *scope, gw_value *tensor, gw_dtype dtype)
{
    const gw_tensor *dense = gw_as_tensor(scope, tensor);
    if (dense && dense->layout.dtype != dtype)
        return gw_fail(scope, GW_ERR_INVALID, "expected a tensor of %s, got %s",
                       gw_dtype_name(dtype), GW_SHOW(&dense->layout));
    return dense && gw_keep_in(scope, tensor) ? gw_elements(dense) : NULL;
}

int64_t gw_element_as_int(const gw_tensor *tensor, size_t index)
{
    if (tensor->layout.dtype == GW_I64)
        return ((const int64_t *)gw_elements(tensor))[index];
    if (tensor->layout.dtype == GW_I32)
        return ((const int32_t *)gw_elements(tensor))[index];
    return ((const uint8_t *)gw_elements(tensor))[index];
}

double gw_element_as_float(const gw_tensor *tensor, size_t index)
{
    if (tensor->layout.dtype == GW_F32)
        return ((const float *)gw_elements(tensor))[index];
    if (tensor->layout.dtype == GW_F64)
        return ((const double *)gw_elements(tensor))[index];
    return (double)gw_element_as_int(tensor, index);
}

double gw_as_float(gw_scope *scope, const gw_value *value)
{
    if (gw_ok(scope) && gw_kind_of(value) == GW_INT)
        return (double)((const gw_scalar *)value)->integer;
    if (gw_ok(scope) && gw_kind_of(value) == GW_TENSOR) {
        const gw_tensor *tensor = (const gw_tensor *)value;
        if (tensor->count == 1)
            return gw_element_as_float(tensor, 0);
        gw_fail(scope, GW_ERR_INVALID, "expected one number, got %s", GW_SHOW(&tensor->layout));
    }
    return gw_value_expect(scope, value, GW_FLOAT) ? ((const gw_scalar *)value)->real : 0;
}

int64_t gw_as_int(gw_scope *scope, const gw_value *value)
{
    if (gw_ok(scope) && gw_kind_of(value) == GW_FLOAT) {
        double real = ((const gw_scalar *)value)->real;
        if (real == trunc(real) && fabs(real) < 0x1p63)
            return (int64_t)real;
        gw_fail(scope, GW_ERR_INVALID, "expected an integer, got %g", real);
    }
    if (gw_ok(scope) && gw_kind_of(value) == GW_TENSOR) {
        const gw_tensor *tensor = (const gw_tensor *)value;
        if (tensor->count == 1 && !gw_dtype_is_float(tensor->layout.dtype))
            return gw_element_as_int(tensor, 0);
        gw_fail(scope, GW_ERR_INVALID, "expected one integer, got %s", GW_SHOW(&tensor->layout));
    }
    return gw_value_expect(scope, value, GW_INT) ? ((const gw_scalar *)value)->integer : 0;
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
