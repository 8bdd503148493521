#include "client/engine/buckets.h"

#include "autograd/gradients.h"
#include "client/collective/breaks.h"
#include "kernels/ops.h"

#include <gradwire/ops.h>

void gw_buckets_clear(gw_engine *engine)
{
    GW_EACH_OF (gw_bucket, bucket, engine->buckets)
        GW_CLEAR(bucket->members);
    GW_CLEAR(engine->buckets);
}

void gw_buckets_plan(gw_scope *scope, gw_engine *engine)
{
    size_t open[GW_DTYPE_COUNT] = {0}; /* for each type, 1 more than its bucket with room */
    for (size_t i = 0; i < engine->weights.count && gw_ok(scope); i++) {
        gw_weight *weight = &engine->weights.items[i];
        gw_dtype dtype =
            (engine->options.reduce_in_f32 ? weight->master : weight->leaf)->layout.dtype;
        size_t *place = weight->is_sparse ? &(size_t){0} : &open[dtype];
        if (!*place && GW_PUSH(engine->buckets, (gw_bucket){engine, .dtype = dtype}))
            *place = engine->buckets.count;
        gw_bucket *bucket = *place ? &engine->buckets.items[*place - 1] : NULL;
        if (!bucket || !GW_PUSH(bucket->members, i)) {
            gw_scope_no_memory(scope);
            return;
        }
        weight->bucket = *place - 1;
        bucket->elements += weight->leaf->count;
        if (bucket->elements > (size_t)engine->options.bucket_elements)
            *place = 0;
    }
}

/* What a gradient is multiplied by before it is summed, and what the sum is then. */
static double factor_before(const gw_engine *engine)
{
    return 1 / (engine->options.prescale ? (double)engine->group->size : engine->options.predivide);
}

static double factor_after(const gw_engine *engine)
{
    const gw_engine_options *options = &engine->options;
    return options->average && !options->prescale ? options->predivide / (double)engine->group->size
                                                  : 1;
}

static gw_value *take_gradient(gw_scope *scope, gw_weight *weight)
{
    gw_value *gradient = weight->gradient;
    weight->gradient = NULL;
    return gradient ? gw_scope_own(scope, gradient) : NULL;
}

static gw_value *flatten(gw_scope *scope, const gw_bucket *bucket)
{
    gw_device device = bucket->engine->weights.items[bucket->members.items[0]].leaf->layout.device;
    gw_layout layout = {bucket->dtype, device, 1, {(int64_t)bucket->elements}};
    gw_tensor *flat = gw_tensor_create(scope, &layout);
    for (size_t i = 0, first = 0; flat && i < bucket->members.count; i++) {
        gw_weight *weight = &bucket->engine->weights.items[bucket->members.items[i]];
        gw_scope filling;
        gw_scope_init_child(&filling, scope);
        layout = weight->leaf->layout;
        layout.dtype = bucket->dtype;
        gw_tensor *place = gw_tensor_piece(&filling, flat, first, &layout);
        gw_value *gradient = take_gradient(&filling, weight);
        if (place)
            gw_copy_into(&filling, place,
                         gradient ? gw_to_dense(&filling, gradient) : gw_int(&filling, 0));
        gw_scope_leave_child(&filling, scope, NULL);
        first += weight->leaf->count;
    }
    return gw_ok(scope) ? (gw_value *)flat : NULL;
}

static gw_value *run_hook(gw_scope *scope, gw_bucket *bucket, gw_value *flat)
{
    const gw_engine *engine = bucket->engine;
    int64_t index = bucket - engine->buckets.items;
    gw_value *average =
        engine->options.bucket_hook(scope, engine->group, flat, index, engine->options.bucket_data);
    const gw_tensor *given = gw_as_real(scope, average);
    if (given && (!gw_dtype_is_float(given->layout.dtype) ||
                  !gw_same_shape(&given->layout, &((gw_tensor *)flat)->layout)))
        gw_fail(scope, GW_ERR_INVALID, "it gave %s for %s", GW_SHOW(&given->layout),
                GW_SHOW(&((gw_tensor *)flat)->layout));
    gw_error_locate(&scope->error, "the bucket hook");
    bucket->factor = 1;
    return average;
}

static gw_value *reduce_dense(gw_scope *scope, gw_bucket *bucket)
{
    const gw_engine *engine = bucket->engine;
    gw_value *flat = flatten(scope, bucket);
    if (flat && engine->options.bucket_hook) {
        flat = run_hook(scope, bucket, flat);
    } else if (flat) {
        if (factor_before(engine) != 1)
            gw_mul_in_place(scope, flat, gw_float(scope, factor_before(engine)));
        gw_group_all_reduce(scope, engine->group, flat, GW_REDUCE_SUM);
    }
    return (gw_value *)gw_converted(scope, (gw_tensor *)flat, gw_dtype_widened(bucket->dtype));
}

/* Each row once, whatever came. A dense gradient keeps every row, even one that sums to zero. */
static gw_value *own_rows(gw_scope *scope, gw_weight *weight)
{
    gw_layout layout = weight->leaf->layout;
    int64_t height = layout.dims[0];
    gw_value *gradient = take_gradient(scope, weight);
    if (gw_kind_of(gradient) == GW_SPARSE)
        return gw_coalesce(scope, gradient);
    layout.dims[0] = gradient ? height : 0;
    return gw_sparse(scope, height, gw_arange(scope, GW_I64, 0, (double)layout.dims[0], 1),
                     gradient ? gradient : (gw_value *)gw_tensor_create(scope, &layout));
}

static gw_value *from_all_ranks(gw_scope *scope, gw_group *group, gw_value *own)
{
    return gw_cat(scope, 0, gw_items(scope, gw_group_all_gather(scope, group, own)));
}

static gw_value *reduce_sparse(gw_scope *scope, const gw_bucket *bucket, gw_weight *weight)
{
    const gw_engine *engine = bucket->engine;
    gw_value *own = own_rows(scope, weight);
    gw_value *rows = gw_cast(scope, gw_sparse_values(scope, own), bucket->dtype);
    if (factor_before(engine) != 1)
        rows = gw_mul(scope, rows, gw_float(scope, factor_before(engine)));
    gw_value *indices = from_all_ranks(scope, engine->group, gw_sparse_indices(scope, own));
    rows =
        gw_cast(scope, from_all_ranks(scope, engine->group, rows), gw_dtype_widened(bucket->dtype));
    return gw_coalesce(scope, gw_sparse(scope, weight->leaf->layout.dims[0], indices, rows));
}

static void count_batches(gw_scope *scope, gw_engine *engine)
{
    gw_value *own = gw_tensor_from(scope, GW_I64, GW_SCALAR_SHAPE, &engine->own_batches);
    engine->all_batches =
        gw_as_int(scope, gw_group_all_reduce(scope, engine->group, own, GW_REDUCE_SUM));
}

gw_value *gw_bucket_reduce(gw_scope *scope, gw_group *group, void *data)
{
    gw_bucket *bucket = data;
    gw_engine *engine = bucket->engine;
    if (!gw_ok(scope))
        return NULL;
    gw_scope reducing;
    gw_scope_init_child(&reducing, scope);
    if (bucket == gw_bucket_in_turn(engine, 0))
        count_batches(&reducing, engine);
    if (engine->all_batches) {
        gw_weight *first = &engine->weights.items[bucket->members.items[0]];
        bucket->factor = factor_after(engine);
        bucket->total = gw_keep(first->is_sparse ? reduce_sparse(&reducing, bucket, first)
                                                 : reduce_dense(&reducing, bucket));
    }
    if (!gw_ok(&reducing))
        gw_group_give_up(group, &reducing.error);
    return gw_scope_leave_child(&reducing, scope, NULL);
}

void gw_buckets_reduce(gw_scope *scope, gw_engine *engine, size_t first_turn)
{
    for (size_t turn = first_turn; turn < engine->buckets.count; turn++)
        gw_group_take_turn(scope, engine->group, gw_bucket_reduce, gw_bucket_in_turn(engine, turn));
}
