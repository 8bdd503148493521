/* Conversion between element types, a block at a time through double or int64_t. */
#include "kernels/cpu/kernels.h"

#include <math.h>

enum { BLOCK = 512 };

#define CONVERT(to_type, to, from_type, from, count)                                               \
    for (size_t i = 0; i < (count); i++)                                                           \
    ((to_type *)(to))[i] = (to_type)((const from_type *)(from))[i]

static const struct {
    int64_t low, high;
} bounds[GW_DTYPE_COUNT] = {
    [GW_I64] = {INT64_MIN, INT64_MAX},
    [GW_I32] = {INT32_MIN, INT32_MAX},
    [GW_U8] = {0, UINT8_MAX},
};

static void to_float(const gw_tensor *x, size_t first, size_t count, gw_tensor *out)
{
    double wide[BLOCK];
    const void *from = gw_element_at(x, first);
    switch (x->layout.dtype) {
    case GW_F32:
        CONVERT(double, wide, float, from, count);
        break;
    case GW_F64:
        CONVERT(double, wide, double, from, count);
        break;
    case GW_I64:
        CONVERT(double, wide, int64_t, from, count);
        break;
    case GW_I32:
        CONVERT(double, wide, int32_t, from, count);
        break;
    default:
        CONVERT(double, wide, uint8_t, from, count);
    }
    void *to = gw_element_at(out, first);
    if (out->layout.dtype == GW_F32)
        CONVERT(float, to, double, wide, count);
    else
        CONVERT(double, to, double, wide, count);
}

static int64_t whole_part(const gw_tensor *x, size_t index)
{
    if (!gw_dtype_is_float(x->layout.dtype))
        return gw_element_as_int(x, index);
    double real = gw_element_as_float(x, index);
    if (fabs(real) >= 0x1p63)
        return real < 0 ? INT64_MIN : INT64_MAX;
    return isnan(real) ? 0 : (int64_t)real;
}

static void to_integer(const gw_tensor *x, size_t first, size_t count, gw_tensor *out)
{
    int64_t wide[BLOCK];
    int64_t low = bounds[out->layout.dtype].low;
    int64_t high = bounds[out->layout.dtype].high;
    for (size_t i = 0; i < count; i++) {
        int64_t number = whole_part(x, first + i);
        number = number < low ? low : number;
        wide[i] = number > high ? high : number;
    }
    void *to = gw_element_at(out, first);
    if (out->layout.dtype == GW_I64)
        CONVERT(int64_t, to, int64_t, wide, count);
    else if (out->layout.dtype == GW_I32)
        CONVERT(int32_t, to, int64_t, wide, count);
    else
        CONVERT(uint8_t, to, int64_t, wide, count);
}

void gw_cpu_cast(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    for (size_t first = 0; first < out->count; first += BLOCK) {
        size_t count = out->count - first < BLOCK ? out->count - first : BLOCK;
        (gw_dtype_is_float(out->layout.dtype) ? to_float : to_integer)(in->tensor[0], first, count,
                                                                       out);
    }
}
