/* Seeded random tensors. Draw n of a stream is SplitMix64's, which needs no draw before it, so a
 * tensor reserves its range at once and can fill it in any order. */
#include "kernels/random.h"

#include "kernels/factories.h"

#include <inttypes.h>
#include <math.h>

struct gw_generator {
    gw_object object;
    uint64_t start;
    atomic_uint_fast64_t drawn;
};

/* The draws that a tensor has reserved, and what it makes of them. */
typedef struct draws {
    uint64_t state;
    double low, high, grain;
} draws;

static const uint64_t golden_step = UINT64_C(0x9e3779b97f4a7c15);

static uint64_t bits_of(const draws *reserved, size_t draw)
{
    return gw_scramble(reserved->state + (draw + 1) * golden_step);
}

/* From 0 up to, but not including, 1. */
static double fraction(const draws *reserved, size_t draw)
{
    return (double)(bits_of(reserved, draw) >> 11) * 0x1p-53;
}

gw_generator *gw_generator_create(gw_scope *scope, uint64_t seed)
{
    gw_generator *generator = gw_scope_create(scope, sizeof *generator, NULL);
    if (generator)
        generator->start = gw_scramble(seed);
    return generator;
}

uint64_t gw_generator_skip(gw_generator *generator, uint64_t count)
{
    return atomic_fetch_add(&generator->drawn, count);
}

static bool reserve(gw_scope *scope, gw_generator *generator, size_t count, draws *reserved)
{
    if (!generator)
        return gw_fail(scope, GW_ERR_INVALID, "the generator is NULL");
    if (gw_ok(scope))
        reserved->state = generator->start + gw_generator_skip(generator, count) * golden_step;
    return gw_ok(scope);
}

int64_t gw_generator_draw(gw_scope *scope, gw_generator *generator)
{
    draws one = {0};
    return reserve(scope, generator, 1, &one) ? (int64_t)(bits_of(&one, 0) >> 1) : 0;
}

static gw_value *draw_reals(gw_scope *scope, const char *name, gw_generator *generator,
                            gw_dtype dtype, gw_shape shape, size_t draws_each,
                            gw_element_maker *make, draws recipe)
{
    if (!gw_dtype_is_float(dtype))
        return gw_fail(scope, GW_ERR_INVALID, "%s: needs floating point, not %s", name,
                       gw_dtype_name(dtype));
    gw_tensor *out = gw_factory_create(scope, name, dtype, shape);
    if (!out || !reserve(scope, generator, draws_each * out->count, &recipe))
        return NULL;
    recipe.grain = gw_finfo(scope, dtype).epsilon / 2;
    return gw_generate(scope, out, make, &recipe);
}

/* One that the type holds exactly, so that it is not rounded up to 1. */
static double below_one(const void *recipe, size_t index)
{
    const draws *reserved = recipe;
    return floor(fraction(reserved, index) / reserved->grain) * reserved->grain;
}

static double in_range(const void *recipe, size_t index)
{
    const draws *reserved = recipe;
    return reserved->low + (reserved->high - reserved->low) * fraction(reserved, index);
}

/* By Box and Muller's transform. */
static double normal(const void *recipe, size_t index)
{
    return sqrt(-2 * log(1 - fraction(recipe, 2 * index))) *
           cos(2 * M_PI * fraction(recipe, 2 * index + 1));
}

gw_value *gw_rand(gw_scope *scope, gw_generator *generator, gw_dtype dtype, gw_shape shape)
{
    return draw_reals(scope, "rand", generator, dtype, shape, 1, below_one, (draws){0});
}

gw_value *gw_uniform(gw_scope *scope, gw_generator *generator, gw_dtype dtype, gw_shape shape,
                     double low, double high)
{
    if (!isfinite(high - low) || low > high)
        return gw_fail(scope, GW_ERR_INVALID, "uniform: %g to %g is not a range", low, high);
    return draw_reals(scope, "uniform", generator, dtype, shape, 1, in_range,
                      (draws){.low = low, .high = high});
}

gw_value *gw_randn(gw_scope *scope, gw_generator *generator, gw_dtype dtype, gw_shape shape)
{
    return draw_reals(scope, "randn", generator, dtype, shape, 2, normal, (draws){0});
}

/* NULL if there is nothing to fill. */
static int64_t *integers_to_fill(gw_scope *scope, gw_generator *generator, gw_tensor *out,
                                 draws *reserved)
{
    return out && reserve(scope, generator, out->count, reserved) && gw_has_elements(out)
               ? gw_elements(out)
               : NULL;
}

gw_value *gw_randint(gw_scope *scope, gw_generator *generator, gw_shape shape, int64_t low,
                     int64_t high)
{
    if (low >= high)
        return gw_fail(scope, GW_ERR_INVALID,
                       "randint: there is none from %" PRId64 " up to %" PRId64, low, high);
    draws reserved = {0};
    gw_tensor *out = gw_factory_create(scope, "randint", GW_I64, shape);
    int64_t *numbers = integers_to_fill(scope, generator, out, &reserved);
    uint64_t range = (uint64_t)high - (uint64_t)low;
    uint64_t surplus = -range % range; /* draws below it would favour the small numbers */
    for (size_t i = 0; numbers && i < out->count; i++) {
        uint64_t bits = bits_of(&reserved, i);
        while (bits < surplus)
            bits = gw_scramble(bits + golden_step);
        numbers[i] = (int64_t)((uint64_t)low + bits % range);
    }
    return gw_factory_finish(scope, out);
}

gw_value *gw_randperm(gw_scope *scope, gw_generator *generator, int64_t count)
{
    draws reserved = {0};
    gw_tensor *out = gw_factory_create(scope, "randperm", GW_I64, GW_SHAPE(count));
    int64_t *order = integers_to_fill(scope, generator, out, &reserved);
    for (size_t i = 0; order && i < out->count; i++) {
        size_t other = (size_t)(fraction(&reserved, i) * (double)(i + 1));
        if (other != i)
            order[i] = order[other];
        order[other] = (int64_t)i;
    }
    return gw_factory_finish(scope, out);
}

void gw_draw_row(const gw_row_recipe *recipe, uint64_t key_hash, size_t width, float *row)
{
    draws own = {.state = gw_scramble(key_hash ^ gw_scramble((uint64_t)recipe->seed))};
    for (size_t i = 0; i < width; i++) {
        double offset = recipe->spread == 0 ? 0
                        : recipe->is_normal ? normal(&own, i)
                                            : 2 * fraction(&own, i) - 1;
        row[i] = (float)(recipe->mean + recipe->spread * offset);
    }
}
