/* An engine's options and weights. */
#include "client/engine/engine.h"

#include "base/options.h"
#include "base/text.h"
#include "client/collective/breaks.h"
#include "client/engine/buckets.h"
#include "client/parameter.h"
#include "proto/rpc/call.h"

#include <gradwire/autograd.h>
#include <math.h>

static void release_weight(gw_weight *weight)
{
    gw_release(weight->name);
    gw_object_release(weight->leaf);
    gw_object_release(weight->master);
    gw_optimizer_state_clear(&weight->optimizer);
}

/* Keeps so many of each. */
static void truncate_to(gw_engine *engine, size_t weights, size_t served)
{
    while (engine->weights.count > weights)
        release_weight(&engine->weights.items[--engine->weights.count]);
    while (engine->served.count > served) {
        const gw_served *last = &engine->served.items[--engine->served.count];
        gw_release(last->name);
        gw_release(last->handle);
    }
}

static void destroy_engine(void *self)
{
    gw_engine *engine = self;
    gw_engine_drop_gradients(engine);
    gw_buckets_clear(engine);
    truncate_to(engine, 0, 0);
    GW_CLEAR(engine->weights);
    GW_CLEAR(engine->served);
    gw_release(engine->by_name);
    gw_release(engine->options.sparse);
    gw_object_release(engine->group);
}

static void check_number(gw_scope *scope, const char *name, double number, bool is_right,
                         const char *rule)
{
    if (!is_right || !isfinite(number))
        gw_fail(scope, GW_ERR_INVALID, "%s must be %s, not %g", name, rule, number);
}

#define REQUIRE(field, test, rule)                                                                 \
    check_number(scope, #field, (double)options->field, options->field test, rule)

static void check_options(gw_scope *scope, const gw_engine_options *options)
{
    REQUIRE(accumulation_steps, > 0, "above 0");
    REQUIRE(accumulation_steps, <= INT32_MAX, "below 2^31");
    REQUIRE(bucket_elements, >= 0, "0 or more");
    REQUIRE(predivide, > 0, "above 0");
    REQUIRE(max_norm, >= 0, "0 or more");
    REQUIRE(loss_scale, >= 0, "above 0, or GW_DYNAMIC_LOSS_SCALE");
    REQUIRE(min_loss_scale, > 0, "above 0");
    REQUIRE(initial_loss_scale, >= options->min_loss_scale, "min_loss_scale or more");
    REQUIRE(loss_scale_window, > 0, "above 0");
    REQUIRE(hysteresis, > 0, "above 0");
    REQUIRE(layer_drop_theta, > 0, "above 0");
    REQUIRE(layer_drop_theta, <= 1, "1 or less");
    REQUIRE(layer_drop_gamma, >= 0, "0 or more");
    REQUIRE(report_steps, >= 0, "0 or more");
    if (options->bucket_hook && (options->prescale || options->predivide != 1 || !options->average))
        gw_fail(scope, GW_ERR_INVALID,
                "a bucket_hook gives the average, so prescale, predivide and average stay as they "
                "are");
    if (gw_kind_of(options->sparse) != GW_NIL && gw_value_expect(scope, options->sparse, GW_LIST)) {
        gw_args names = gw_items(scope, options->sparse);
        for (size_t i = 0; i < names.count; i++)
            gw_string_arg(scope, names, i);
    }
}

gw_engine *gw_engine_create(gw_scope *scope, const gw_engine_options *options)
{
    gw_engine_options given = GW_ENGINE_OPTIONS();
    if (!gw_ok(scope) || !gw_options_read(&given, options, "GW_ENGINE_OPTIONS", &scope->error))
        return NULL;
    check_options(scope, &given);
    given.sparse = gw_kind_of(given.sparse) == GW_NIL ? gw_list(scope, GW_NO_ARGS) : given.sparse;
    gw_value *none = gw_map(scope, GW_NO_ARGS);
    gw_engine *engine = gw_scope_create(scope, sizeof *engine, destroy_engine);
    gw_error_locate(&scope->error, "the engine's options");
    if (!engine)
        return NULL;
    engine->options = given;
    gw_keep(given.sparse);
    engine->by_name = gw_keep(none);
    engine->scale = gw_loss_scale_start(&given);
    return engine;
}

bool gw_engine_check(gw_scope *scope, const gw_engine *engine)
{
    if (!engine)
        gw_fail(scope, GW_ERR_INVALID, "the engine is NULL");
    return engine && gw_ok(scope);
}

bool gw_engine_check_turn(gw_scope *scope, const gw_engine *engine, bool is_step)
{
    if (!gw_engine_check(scope, engine))
        return false;
    if (!engine->group)
        gw_fail(scope, GW_ERR_INVALID,
                "the engine needs gw_engine_join first, and after gw_engine_add or gw_engine_load");
    else if (engine->awaits_step != is_step)
        gw_fail(scope, GW_ERR_INVALID, "the engine's next call must be %s",
                is_step ? "gw_engine_backward" : "gw_engine_step");
    return gw_ok(scope) && gw_group_check(scope, engine->group);
}

static bool is_among(gw_scope *scope, const char *name, gw_args names, size_t stride)
{
    for (size_t i = 0; i < names.count; i += stride) {
        if (strcmp(gw_string_arg(scope, names, i), name) == 0)
            return true;
    }
    return false;
}

static void check_gradient_kind(gw_scope *scope, const gw_weight *weight)
{
    const gw_optimizer_options *settings = &weight->optimizer.settings;
    if (weight->is_sparse && !weight->leaf->layout.rank)
        gw_fail(scope, GW_ERR_INVALID, "a scalar has no rows, so it cannot be sparse");
    if (!weight->is_sparse && settings->algorithm == GW_ALGORITHM_SPARSE_ADAM)
        gw_fail(scope, GW_ERR_INVALID, "SparseAdam needs its name in the engine's .sparse");
    gw_optimizer_accepts(scope, settings,
                         &(gw_value){.kind = weight->is_sparse ? GW_SPARSE : GW_TENSOR});
}

/* Returns its leaf. */
static gw_value *add_tensor(gw_scope *scope, gw_engine *engine, gw_value *name, gw_value *first,
                            const gw_optimizer_options *settings)
{
    if (first->kind != GW_TENSOR)
        return gw_fail(scope, GW_ERR_INVALID, "expected a tensor or a parameter, got %s",
                       gw_value_describe(first));
    if (!settings)
        return gw_fail(scope, GW_ERR_INVALID, "a tensor needs an optimizer");
    gw_weight weight = {name, (gw_tensor *)gw_require_grad(scope, first),
                        .optimizer.settings = *settings};
    if (!gw_as_real(scope, (gw_value *)weight.leaf))
        return NULL;
    gw_dtype wide = gw_dtype_widened(weight.leaf->layout.dtype);
    weight.master =
        wide == weight.leaf->layout.dtype ? weight.leaf : gw_converted(scope, weight.leaf, wide);
    weight.is_sparse =
        is_among(scope, gw_weight_name(&weight), gw_items(scope, engine->options.sparse), 1);
    check_gradient_kind(scope, &weight);
    if (!gw_check_first_weights(scope, weight.master) || !GW_PUSH(engine->weights, weight))
        return gw_scope_no_memory(scope);
    gw_keep(name);
    gw_object_retain(weight.master);
    return gw_keep(&weight.leaf->value);
}

static gw_value *add_served(gw_scope *scope, gw_engine *engine, gw_value *name, gw_value *handle)
{
    if (!GW_PUSH(engine->served, (gw_served){gw_keep(name), .handle = gw_keep(handle)}))
        return gw_scope_no_memory(scope);
    return handle;
}

/* Returns the map of all, old and new. */
static gw_value *add_all(gw_scope *scope, gw_engine *engine, gw_value *weights,
                         const gw_optimizer_options *settings)
{
    gw_args given = gw_value_expect(scope, weights, GW_MAP) ? gw_items(scope, weights) : GW_NO_ARGS;
    gw_row all = {.scope = scope};
    gw_row_extend(&all, gw_items(scope, engine->by_name));
    for (size_t i = 0; i < given.count && gw_ok(scope); i += 2) {
        const char *name = gw_string_arg(scope, given, i);
        if (!gw_ok(scope) ||
            !gw_text_check_name(name, GW_MAX_PARAMETER_NAME, "weight", &scope->error))
            break;
        if (is_among(scope, name, gw_row_args(&all), 2) ||
            strncmp(name, GW_STATE_PREFIX, strlen(GW_STATE_PREFIX)) == 0)
            return gw_fail(scope, GW_ERR_EXISTS, "the name '%s' is taken", name);
        gw_value *value = given.items[i + 1];
        gw_row_put(&all, name,
                   gw_is_parameter(value)
                       ? add_served(scope, engine, given.items[i], value)
                       : add_tensor(scope, engine, given.items[i], value, settings));
        gw_error_locate(&scope->error, "'%s'", name);
    }
    return gw_map(scope, gw_row_args(&all));
}

void gw_engine_leave_group(gw_engine *engine)
{
    gw_engine_drop_gradients(engine);
    gw_buckets_clear(engine);
    gw_object_release(engine->group);
    engine->group = NULL;
}

void gw_engine_add(gw_scope *scope, gw_engine *engine, gw_value *weights,
                   const gw_optimizer_options *optimizer)
{
    if (!gw_engine_check(scope, engine))
        return;
    gw_scope adding;
    gw_scope_init_plain(&adding, scope);
    gw_optimizer_options settings = {.size = sizeof settings};
    if (gw_options_read(&settings, optimizer, "GW_SGD or its like", &adding.error) && optimizer)
        gw_hyperparameters_check(&adding, &settings);
    size_t weights_before = engine->weights.count;
    size_t served_before = engine->served.count;
    gw_value *all = add_all(&adding, engine, weights, optimizer ? &settings : NULL);
    if (all) {
        gw_release(engine->by_name);
        engine->by_name = gw_keep(all);
        if (engine->weights.count > weights_before)
            engine->weights.items[weights_before].starts_optimizer = true;
        gw_engine_leave_group(engine);
    } else {
        truncate_to(engine, weights_before, served_before);
    }
    gw_error_locate(&adding.error, "adding to the engine");
    gw_scope_leave_child(&adding, scope, NULL);
}

gw_value *gw_engine_weights(gw_scope *scope, gw_engine *engine)
{
    return gw_engine_check(scope, engine) ? gw_keep_in(scope, engine->by_name) : NULL;
}

void gw_engine_set(gw_scope *scope, gw_engine *engine, const char *setting, double value)
{
    if (!gw_engine_check(scope, engine))
        return;
    if (!setting || !engine->weights.count) {
        gw_fail(scope, GW_ERR_INVALID, setting ? "the engine has no tensors" : "the name is NULL");
        return;
    }
    GW_EACH_OF (gw_weight, weight, engine->weights) {
        gw_weight trial = *weight;
        gw_hyperparameters_change(scope, &trial.optimizer.settings, setting, value);
        check_gradient_kind(scope, &trial);
    }
    GW_EACH_OF (gw_weight, weight, engine->weights) {
        if (gw_ok(scope))
            gw_hyperparameters_change(scope, &weight->optimizer.settings, setting, value);
    }
}

static void drop(gw_value **held)
{
    gw_release(*held);
    *held = NULL;
}

void gw_engine_drop_gradients(gw_engine *engine)
{
    GW_EACH_OF (gw_weight, weight, engine->weights)
        drop(&weight->gradient);
    GW_EACH_OF (gw_served, served, engine->served)
        drop(&served->gradient);
    GW_EACH_OF (gw_bucket, bucket, engine->buckets)
        drop(&bucket->total);
    engine->own_batches = engine->all_batches = 0;
    engine->loss_sum = 0;
    engine->awaits_step = false;
}

/* A rank that finished the update may be waiting for this one's push. */
void gw_engine_abandon(gw_engine *engine, const gw_error *why)
{
    gw_engine_drop_gradients(engine);
    gw_group_give_up(engine->group, why);
    GW_EACH_OF (gw_served, served, engine->served) {
        gw_scope leaving;
        gw_scope_init_on(&leaving, engine->group->node);
        gw_leave_rounds(&leaving, served->handle);
        gw_scope_clear(&leaving);
    }
}
