/* Seeded random tensors. Draw n of a stream is SplitMix64's, which needs no draw before it, so a
 * tensor reserves its range at once and could fill it in any order. */
#include "kernels/tensor.h"

#include <math.h>

struct gw_generator {
    gw_object object;
    uint64_t start;
    atomic_uint_fast64_t drawn;
};

static uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

/* From 0 up to, but not including, 1. */
static double fraction(const gw_generator *generator, uint64_t draw)
{
    uint64_t bits = scramble(generator->start + (draw + 1) * UINT64_C(0x9e3779b97f4a7c15));
    return (double)(bits >> 11) * 0x1p-53;
}

gw_generator *gw_generator_create(gw_scope *scope, uint64_t seed)
{
    gw_generator *generator = gw_scope_create(scope, sizeof *generator, NULL);
    if (generator)
        generator->start = scramble(seed);
    return generator;
}

/* An empty tensor, and the first of as many draws as it has elements. */
static gw_tensor *reserve(gw_scope *scope, gw_generator *generator, gw_dtype dtype, gw_shape shape,
                          uint64_t *first)
{
    gw_layout layout;
    if (!generator) {
        gw_fail(scope, GW_ERR_INVALID, "the generator is NULL");
        return NULL;
    }
    gw_tensor *out =
        gw_layout_make(scope, dtype, shape, &layout) ? gw_tensor_create(scope, &layout) : NULL;
    if (out)
        *first = atomic_fetch_add(&generator->drawn, out->count);
    return out;
}

gw_value *gw_uniform(gw_scope *scope, gw_generator *generator, gw_dtype dtype, gw_shape shape,
                     double low, double high)
{
    if (!gw_dtype_is_float(dtype))
        return gw_fail(scope, GW_ERR_INVALID, "uniform: needs floating point, not %s",
                       gw_dtype_name(dtype));
    if (!isfinite(high - low) || low > high)
        return gw_fail(scope, GW_ERR_INVALID, "uniform: %g to %g is not a range", low, high);
    uint64_t first = 0;
    gw_tensor *out = reserve(scope, generator, dtype, shape, &first);
    for (size_t i = 0; out && i < out->count; i++) {
        double number = low + (high - low) * fraction(generator, first + i);
        if (dtype == GW_F32)
            ((float *)gw_elements(out))[i] = (float)number;
        else
            ((double *)gw_elements(out))[i] = number;
    }
    return (gw_value *)out;
}

gw_value *gw_randperm(gw_scope *scope, gw_generator *generator, int64_t count)
{
    uint64_t first = 0;
    gw_tensor *out = reserve(scope, generator, GW_I64, GW_SHAPE(count), &first);
    for (size_t i = 0; out && i < out->count; i++) {
        int64_t *order = gw_elements(out);
        size_t other = (size_t)(fraction(generator, first + i) * (double)(i + 1));
        if (other != i)
            order[i] = order[other];
        order[other] = (int64_t)i;
    }
    return (gw_value *)out;
}
