/* What programs ask of a tensor. */
#include "kernels/device.h"

#include <math.h>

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

gw_shape gw_strides_of(gw_scope *scope, const gw_value *tensor)
{
    const gw_tensor *dense = gw_as_tensor(scope, tensor);
    return dense ? (gw_shape){dense->layout.rank, dense->strides} : GW_SCALAR_SHAPE;
}

int64_t gw_size(gw_scope *scope, const gw_value *tensor, int dim)
{
    const gw_tensor *dense = gw_as_tensor(scope, tensor);
    size_t axis;
    return dense && gw_layout_axis(scope, &dense->layout, dim, &axis) ? dense->layout.dims[axis]
                                                                      : 0;
}

bool gw_is_meta(gw_scope *scope, const gw_value *tensor)
{
    const gw_tensor *dense = gw_as_tensor(scope, tensor);
    return dense && !gw_has_elements(dense);
}

gw_memory gw_meta_memory(gw_scope *scope)
{
    if (gw_scope_device(scope) != GW_DEVICE_META)
        gw_fail(scope, GW_ERR_INVALID, "only a scope opened with .meta counts its memory");
    const gw_tally *tally = gw_ok(scope) ? scope->modes->meta_bytes : NULL;
    return tally ? (gw_memory){tally->now, tally->peak} : (gw_memory){0};
}

static gw_tensor *of_type(gw_scope *scope, gw_value *tensor, gw_dtype dtype)
{
    gw_tensor *dense = gw_as_real(scope, tensor);
    if (dense && dense->layout.dtype != dtype)
        gw_fail(scope, GW_ERR_INVALID, "expected a tensor of %s, got %s", gw_dtype_name(dtype),
                GW_SHOW(&dense->layout));
    return gw_ok(scope) ? dense : NULL;
}

void *gw_tensor_writable(gw_scope *scope, gw_value *tensor, gw_dtype dtype)
{
    gw_tensor *dense = of_type(scope, tensor, dtype);
    if (dense && gw_is_gpu(dense->layout.device))
        return gw_fail(scope, GW_ERR_INVALID,
                       "%s is on a GPU, where the CPU cannot write: see gw_to_device and gw_assign",
                       GW_SHOW(&dense->layout));
    if (dense && !gw_is_contiguous(dense))
        return gw_fail(scope, GW_ERR_INVALID, "%s is not contiguous: clone it",
                       GW_SHOW(&dense->layout));
    return dense && gw_tensor_begin_write(scope, dense, "gw_tensor_writable") ? gw_elements(dense)
                                                                              : NULL;
}

const void *gw_tensor_data(gw_scope *scope, gw_value *tensor, gw_dtype dtype)
{
    gw_tensor *dense =
        gw_packed(scope, gw_moved(scope, of_type(scope, tensor, dtype), GW_DEVICE_CPU));
    return dense && gw_scope_own(scope, gw_object_retain(dense->root->buffer)) ? gw_elements(dense)
                                                                               : NULL;
}

static size_t place_of(const gw_tensor *tensor, size_t index)
{
    size_t place = 0;
    if (tensor->root == tensor)
        return index;
    for (size_t i = tensor->layout.rank; i-- > 0; index /= (size_t)tensor->layout.dims[i])
        place += index % (size_t)tensor->layout.dims[i] * (size_t)tensor->strides[i];
    return place;
}

#define ELEMENT(type) ((const type *)gw_elements(tensor))[place_of(tensor, index)]

int64_t gw_element_as_int(const gw_tensor *tensor, size_t index)
{
    switch (tensor->layout.dtype) {
    case GW_I64:
        return ELEMENT(int64_t);
    case GW_I32:
        return ELEMENT(int32_t);
    case GW_U8:
        return ELEMENT(uint8_t);
    default:
        return ELEMENT(uint8_t) != 0;
    }
}

double gw_element_as_float(const gw_tensor *tensor, size_t index)
{
    switch (tensor->layout.dtype) {
    case GW_F32:
        return ELEMENT(float);
    case GW_F64:
        return ELEMENT(double);
    case GW_F16:
        return gw_from_f16(ELEMENT(uint16_t));
    case GW_BF16:
        return gw_from_bf16(ELEMENT(uint16_t));
    default:
        return (double)gw_element_as_int(tensor, index);
    }
}

static gw_scalar only_element(gw_scope *scope, const gw_tensor *tensor, gw_kind kind)
{
    gw_scope reading;
    gw_scope_init_child(&reading, scope);
    gw_scalar number = {.integer = 0};
    if ((tensor = gw_moved(&reading, tensor, GW_DEVICE_CPU)) && kind == GW_INT)
        number.integer = gw_element_as_int(tensor, 0);
    else if (tensor)
        number.real = gw_element_as_float(tensor, 0);
    gw_scope_leave_child(&reading, scope, NULL);
    return number;
}

double gw_as_float(gw_scope *scope, const gw_value *value)
{
    if (gw_ok(scope) && gw_kind_of(value) == GW_INT)
        return (double)((const gw_scalar *)value)->integer;
    if (gw_if_tensor(value) && gw_as_real(scope, value)) {
        const gw_tensor *tensor = (const gw_tensor *)value;
        if (tensor->count == 1)
            return only_element(scope, tensor, GW_FLOAT).real;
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
    if (gw_if_tensor(value) && gw_as_real(scope, value)) {
        const gw_tensor *tensor = (const gw_tensor *)value;
        if (tensor->count == 1 && !gw_dtype_is_float(tensor->layout.dtype))
            return only_element(scope, tensor, GW_INT).integer;
        gw_fail(scope, GW_ERR_INVALID, "expected one integer, got %s", GW_SHOW(&tensor->layout));
    }
    return gw_value_expect(scope, value, GW_INT) ? ((const gw_scalar *)value)->integer : 0;
}
