/* An update, from the buckets' totals. Every rank has the same ones, and so decides alike. */
#include "autograd/gradients.h"
#include "client/engine/buckets.h"
#include "client/engine/report.h"
#include "kernels/backend.h"

#include <math.h>

static gw_value *values_of(gw_scope *scope, gw_value *gradient)
{
    return gradient->kind == GW_SPARSE ? gw_sparse_values(scope, gradient) : gradient;
}

/* Undoes the loss scale, and makes an average of the batches that there were. */
static double correction(const gw_engine *engine)
{
    const gw_engine_options *options = &engine->options;
    double expected = (double)options->accumulation_steps * (double)engine->group->size;
    bool averages = options->average || options->prescale;
    return (averages ? expected / (double)engine->all_batches : 1) / engine->scale.now;
}

static double measure_norm(gw_scope *scope, const gw_engine *engine)
{
    gw_row totals = {.scope = scope};
    GW_EACH_OF (const gw_bucket, bucket, engine->buckets)
        gw_row_add(&totals, values_of(scope, bucket->total));
    const double *sums = gw_sums_of_squares(scope, gw_row_args(&totals));
    double squares = 0;
    for (size_t i = 0; sums && i < totals.count; i++)
        squares += sums[i] * engine->buckets.items[i].factor * engine->buckets.items[i].factor;
    double norm = sqrt(squares) * correction(engine);
    if (!engine->options.norm_hook || !gw_ok(scope))
        return norm;
    norm = engine->options.norm_hook(scope, norm, engine->options.norm_data);
    if (norm < 0)
        gw_fail(scope, GW_ERR_INVALID, "it gave %g", norm);
    gw_error_locate(&scope->error, "the norm hook");
    return norm;
}

/* Each rank has its own gradients for these, so they must compare notes. Without a loss scale
 * nothing is to be skipped, and the push says what is wrong. */
static bool served_overflow(gw_scope *scope, const gw_engine *engine)
{
    if (!engine->served.count || engine->options.loss_scale == 1)
        return false;
    gw_row gradients = {.scope = scope};
    GW_EACH_OF (const gw_served, served, engine->served) {
        if (served->gradient)
            gw_row_add(&gradients, values_of(scope, served->gradient));
    }
    const double *sums = gw_sums_of_squares(scope, gw_row_args(&gradients));
    double squares = 0;
    for (size_t i = 0; sums && i < gradients.count; i++)
        squares += sums[i];
    gw_value *own = gw_full(scope, GW_U8, GW_SCALAR_SHAPE, !isfinite(squares));
    return gw_as_int(scope, gw_group_all_reduce(scope, engine->group, own, GW_REDUCE_MAX));
}

static void update_weight(gw_scope *scope, gw_weight *weight, gw_value *gradient)
{
    gw_tensor *master = weight->master;
    if (!gw_optimizer_state_fill(scope, &weight->optimizer, &master->layout) ||
        !gw_optimizer_apply(scope, &weight->optimizer, &master->buffer, gradient))
        return;
    if (master == weight->leaf)
        gw_tensor_take_elements(master, master, "gw_engine_step");
    else
        gw_op_run_in_place(scope, GW_OP_copy, weight->leaf, &master->value, "gw_engine_step");
}

static void update_bucket(gw_scope *scope, gw_bucket *bucket, double factor)
{
    if (factor * bucket->factor != 1)
        gw_gradient_scale(scope, &bucket->total, gw_float(scope, factor * bucket->factor));
    for (size_t i = 0, first = 0; i < bucket->members.count && gw_ok(scope); i++) {
        gw_weight *weight = &bucket->engine->weights.items[bucket->members.items[i]];
        update_weight(scope, weight,
                      weight->is_sparse
                          ? bucket->total
                          : (gw_value *)gw_tensor_piece(scope, (gw_tensor *)bucket->total, first,
                                                        &weight->master->layout));
        gw_error_locate(&scope->error, "'%s'", gw_weight_name(weight));
        first += weight->leaf->count;
    }
}

static void update_tensors(gw_scope *scope, gw_engine *engine)
{
    double max_norm = engine->options.max_norm;
    double clipping = max_norm > 0 ? fmin(1, max_norm / (engine->gradient_norm + 1e-6)) : 1;
    GW_EACH_OF (gw_bucket, bucket, engine->buckets)
        update_bucket(scope, bucket, correction(engine) * clipping);
    engine->is_half_updated = !gw_ok(scope);
}

/* A rank with no batch pushes nil, so that no round waits for it. */
static void push_served(gw_scope *scope, gw_engine *engine)
{
    size_t count = engine->served.count;
    gw_future **pushes = count ? gw_scope_allocate(scope, count, sizeof(gw_future *)) : NULL;
    for (size_t i = 0; pushes && i < count; i++) {
        gw_served *served = &engine->served.items[i];
        double batches = (double)engine->own_batches / (double)engine->options.accumulation_steps;
        if (served->gradient && batches * engine->scale.now != 1)
            gw_gradient_scale(scope, &served->gradient,
                              gw_float(scope, 1 / (batches * engine->scale.now)));
        pushes[i] = gw_push_async(scope, served->handle,
                                  served->gradient ? served->gradient : gw_nil(scope));
    }
    if (pushes)
        gw_wait_all(scope, (gw_futures){count, pushes});
}

static bool update(gw_scope *scope, gw_engine *engine)
{
    engine->gradient_norm = measure_norm(scope, engine);
    bool overflows = served_overflow(scope, engine) || !isfinite(engine->gradient_norm);
    if (!overflows && gw_ok(scope))
        update_tensors(scope, engine);
    if (!gw_ok(scope)) {
        gw_engine_abandon(engine, &scope->error);
        return false;
    }
    if (!overflows)
        push_served(scope, engine);
    engine->steps++;
    engine->skipped_steps += overflows;
    engine->loss = engine->own_batches ? engine->loss_sum / (double)engine->own_batches : NAN;
    gw_engine_drop_gradients(engine);
    if (!gw_loss_scale_follow(&engine->scale, &engine->options, overflows))
        gw_fail(scope, GW_ERR_INVALID,
                "the gradients have a NaN or an infinity with a loss scale of %g, so no rank "
                "applied them",
                engine->scale.now);
    return !overflows;
}

static bool end_batch(gw_scope *scope, gw_engine *engine)
{
    gw_time began = gw_now();
    int64_t steps_before = engine->steps;
    gw_scope stepping;
    gw_scope_init_plain(&stepping, scope);
    engine->awaits_step = false;
    gw_span span;
    gw_span_begin(scope, &span, GW_SPAN_OPTIMIZER);
    bool is_applied = engine->all_batches && update(&stepping, engine);
    gw_span_end(&stepping, &span, "engine step");
    gw_error_locate(&stepping.error, "engine step");
    gw_scope_leave_child(&stepping, scope, NULL);
    gw_timer_stop(&engine->timers, GW_TIMER_STEP, began);
    gw_timers_end_batch(&engine->timers, engine->steps > steps_before);
    if (engine->steps > steps_before)
        gw_engine_report(engine);
    return is_applied && gw_ok(scope);
}

bool gw_engine_step(gw_scope *scope, gw_engine *engine)
{
    return gw_engine_check_turn(scope, engine, true) && end_batch(scope, engine);
}

void gw_engine_finish(gw_scope *scope, gw_engine *engine)
{
    while (gw_engine_check_turn(scope, engine, false)) {
        gw_scope reducing;
        gw_scope_init_plain(&reducing, scope);
        gw_buckets_reduce(&reducing, engine, 0);
        if (!gw_ok(&reducing))
            gw_engine_abandon(engine, &reducing.error);
        gw_scope_leave_child(&reducing, scope, NULL);
        if (!engine->all_batches)
            return;
        end_batch(scope, engine);
    }
}
