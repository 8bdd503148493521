#include "kernels/factories.h"

#include "kernels/cpu/loops.h"
#include "kernels/cpu/team.h"
#include "kernels/device.h"
#include "kernels/ops.h"

#include <math.h>

static gw_tensor *create_on(gw_scope *scope, gw_device device, const char *name, gw_dtype dtype,
                            gw_shape shape)
{
    gw_layout layout;
    if (!gw_ok(scope))
        return NULL;
    bool is_sound = gw_layout_make(scope, dtype, shape, &layout);
    layout.device = device;
    gw_tensor *tensor = is_sound ? gw_tensor_create(scope, &layout) : NULL;
    gw_error_locate(&scope->error, "%s", name);
    return tensor;
}

gw_tensor *gw_factory_create(gw_scope *scope, const char *name, gw_dtype dtype, gw_shape shape)
{
    gw_device device = gw_scope_device(scope);
    return create_on(scope, gw_is_gpu(device) ? GW_DEVICE_CPU : device, name, dtype, shape);
}

gw_value *gw_factory_finish(gw_scope *scope, gw_tensor *filled)
{
    if (!filled || !gw_ok(scope))
        return NULL;
    if (!gw_is_gpu(gw_scope_device(scope)))
        return &filled->value;
    gw_buffer *there = gw_buffer_copy_to(scope, filled->buffer, gw_scope_device(scope));
    if (!there)
        return NULL;
    gw_object_release(filled->buffer); /* now, and not with the scope */
    filled->buffer = there;
    filled->layout.device = gw_scope_device(scope);
    return &filled->value;
}

typedef struct generation {
    gw_tensor *tensor;
    gw_element_maker *make;
    const void *recipe;
} generation;

static void generate_range(void *data, size_t first, size_t end)
{
    enum { BLOCK = 256 };
    const generation *job = data;
    gw_dtype dtype = job->tensor->layout.dtype;
    for (; first < end; first += BLOCK) {
        double numbers[BLOCK];
        size_t count = gw_smaller(BLOCK, end - first);
        for (size_t i = 0; i < count; i++)
            numbers[i] = job->make(job->recipe, first + i);
        char *to = (char *)gw_elements(job->tensor) + first * gw_dtype_size(dtype);
        gw_cpu_loops_for(GW_F64)->store(count, (gw_strand){to, 1, dtype}, numbers);
    }
}

gw_value *gw_generate(gw_scope *scope, gw_tensor *tensor, gw_element_maker *make,
                      const void *recipe)
{
    if (tensor && gw_has_elements(tensor))
        gw_cpu_share_out(tensor->count, 8, generate_range, &(generation){tensor, make, recipe});
    return gw_factory_finish(scope, tensor);
}

gw_value *gw_tensor_from(gw_scope *scope, gw_dtype dtype, gw_shape shape, const void *data)
{
    gw_tensor *tensor = gw_factory_create(scope, "tensor_from", dtype, shape);
    if (!tensor || !tensor->count || !gw_has_elements(tensor))
        return gw_factory_finish(scope, tensor);
    if (!data)
        return gw_fail(scope, GW_ERR_INVALID, "the data for %s is NULL", GW_SHOW(&tensor->layout));
    memcpy(gw_elements(tensor), data, tensor->buffer->size);
    return gw_factory_finish(scope, tensor);
}

gw_value *gw_tensor_lend(gw_scope *scope, gw_dtype dtype, gw_shape shape, const void *data,
                         void (*release)(void *owner), void *owner)
{
    gw_layout layout;
    size_t count = 0;
    if (gw_ok(scope) && gw_layout_make(scope, dtype, shape, &layout) &&
        gw_layout_count(scope, &layout, &count) &&
        (!data || (uintptr_t)data % gw_dtype_size(dtype)))
        gw_fail(scope, GW_ERR_INVALID, "the data for %s is %s", GW_SHOW(&layout),
                data ? "not aligned" : "NULL");
    if (gw_scope_device(scope) == GW_DEVICE_META)
        gw_fail(scope, GW_ERR_INVALID, "a .meta scope's tensors have no elements to be lent");
    layout.device = GW_DEVICE_CPU;
    gw_buffer *buffer = gw_buffer_borrow(data, count * gw_dtype_size(dtype), release, owner);
    return gw_scope_own(scope, buffer) ? (gw_value *)gw_tensor_over(scope, &layout, buffer) : NULL;
}

gw_value *gw_empty(gw_scope *scope, gw_dtype dtype, gw_shape shape)
{
    return (gw_value *)create_on(scope, gw_scope_device(scope), "empty", dtype, shape);
}

static gw_value *filled(gw_scope *scope, const char *name, gw_dtype dtype, gw_shape shape,
                        double number)
{
    gw_tensor *tensor = create_on(scope, gw_scope_device(scope), name, dtype, shape);
    return tensor && gw_copy_into(scope, tensor, gw_float(scope, number)) ? &tensor->value : NULL;
}

gw_value *gw_zeros(gw_scope *scope, gw_dtype dtype, gw_shape shape)
{
    return filled(scope, "zeros", dtype, shape, 0);
}

gw_value *gw_ones(gw_scope *scope, gw_dtype dtype, gw_shape shape)
{
    return filled(scope, "ones", dtype, shape, 1);
}

gw_value *gw_full(gw_scope *scope, gw_dtype dtype, gw_shape shape, double number)
{
    return filled(scope, "full", dtype, shape, number);
}

static double on_diagonal(const void *columns, size_t index)
{
    return index / *(const size_t *)columns == index % *(const size_t *)columns;
}

gw_value *gw_eye(gw_scope *scope, gw_dtype dtype, int64_t rows, int64_t columns)
{
    return gw_generate(scope, gw_factory_create(scope, "eye", dtype, GW_SHAPE(rows, columns)),
                       on_diagonal, &(size_t){(size_t)columns});
}

typedef struct progression {
    double first, step, last, base;
    size_t count;
} progression;

static double from_the_start(const void *recipe, size_t index)
{
    const progression *numbers = recipe;
    return numbers->first + (double)index * numbers->step;
}

/* So that both ends are exact. */
static double from_the_nearer_end(const void *recipe, size_t index)
{
    const progression *numbers = recipe;
    size_t left = numbers->count - 1 - index;
    return index <= left ? from_the_start(recipe, index)
                         : numbers->last - (double)left * numbers->step;
}

static double as_a_power(const void *recipe, size_t index)
{
    return pow(((const progression *)recipe)->base, from_the_nearer_end(recipe, index));
}

gw_value *gw_arange(gw_scope *scope, gw_dtype dtype, double start, double stop, double step)
{
    double steps = (stop - start) / step;
    if (!isfinite(start) || !isfinite(stop) || !isfinite(step) || step == 0 || steps < 0)
        return gw_fail(scope, GW_ERR_INVALID, "arange: steps of %g do not lead from %g to %g", step,
                       start, stop);
    int64_t count = steps < 0x1p62 ? (int64_t)ceil(steps) : INT64_MAX;
    return gw_generate(scope, gw_factory_create(scope, "arange", dtype, GW_SHAPE(count)),
                       from_the_start, &(progression){.first = start, .step = step});
}

static progression spaced(double first, double last, int64_t count, double base)
{
    double step = count > 1 ? (last - first) / (double)(count - 1) : 0;
    return (progression){first, step, last, base, (size_t)count};
}

gw_value *gw_linspace(gw_scope *scope, gw_dtype dtype, double first, double last, int64_t count)
{
    progression numbers = spaced(first, last, count, 0);
    return gw_generate(scope, gw_factory_create(scope, "linspace", dtype, GW_SHAPE(count)),
                       from_the_nearer_end, &numbers);
}

gw_value *gw_logspace(gw_scope *scope, gw_dtype dtype, double first, double last, int64_t count,
                      double base)
{
    progression numbers = spaced(first, last, count, base);
    return gw_generate(scope, gw_factory_create(scope, "logspace", dtype, GW_SHAPE(count)),
                       as_a_power, &numbers);
}
