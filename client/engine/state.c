/* An engine's state as a map of tensors. Users store it, so docs/data-parallel.md has its form. */
#include "client/engine/engine.h"
#include "io/formats/json.h"
#include "kernels/ops.h"

#include <math.h>

#define PROGRESS GW_STATE_PREFIX "progress"
#define MASTER "master"

enum { FORMAT = 1 };

static const char *const kind_names[GW_STATE_KINDS] = {"sum", "squares", "extra"};

static const char *key_of(gw_scope *scope, const char *part, const gw_weight *weight)
{
    return gw_scope_print(scope, GW_STATE_PREFIX "%s/%s", part, gw_weight_name(weight));
}

static gw_value *write_progress(gw_scope *scope, const gw_engine *engine)
{
    gw_row weights = {.scope = scope};
    GW_EACH_OF (const gw_weight, weight, engine->weights) {
        gw_row one = {.scope = scope};
        gw_row_put(&one, "steps", gw_int(scope, weight->optimizer.steps));
        gw_row_put(&one, "has_momentum", gw_bool(scope, weight->optimizer.has_momentum));
        gw_row_put(&one, "settings", gw_hyperparameters_to_map(scope, &weight->optimizer.settings));
        gw_row_put(&weights, gw_weight_name(weight), gw_map(scope, gw_row_args(&one)));
    }
    gw_row all = {.scope = scope};
    gw_row_put(&all, "format", gw_int(scope, FORMAT));
    gw_row_put(&all, "steps", gw_int(scope, engine->steps));
    gw_row_put(&all, "skipped_steps", gw_int(scope, engine->skipped_steps));
    gw_row_put(&all, "loss_scale", gw_float(scope, engine->scale.now));
    gw_row_put(&all, "patience", gw_int(scope, engine->scale.patience));
    gw_row_put(&all, "clean_steps", gw_int(scope, engine->scale.clean_steps));
    gw_row_put(&all, "weights", gw_map(scope, gw_row_args(&weights)));
    const char *text = gw_json_write(scope, gw_map(scope, gw_row_args(&all)), false);
    return text ? gw_tensor_from(scope, GW_U8, GW_SHAPE((int64_t)strlen(text)), text) : NULL;
}

static void write_optimizer(gw_row *state, gw_weight *weight)
{
    gw_scope *scope = state->scope;
    gw_optimizer_state *optimizer = &weight->optimizer;
    if (weight->master != weight->leaf)
        gw_row_put(state, key_of(scope, MASTER, weight),
                   (gw_value *)gw_snapshot(scope, weight->master));
    if (!optimizer->steps || !gw_optimizer_state_fill(scope, optimizer, &weight->master->layout))
        return;
    gw_layout layout = gw_state_layout(&optimizer->settings, &weight->master->layout);
    for (gw_state_kind kind = 0; kind < GW_STATE_KINDS; kind++) {
        if (optimizer->buffers[kind])
            gw_row_put(state, key_of(scope, kind_names[kind], weight),
                       (gw_value *)gw_tensor_over(scope, &layout, optimizer->buffers[kind]));
    }
}

gw_value *gw_engine_state(gw_scope *scope, gw_engine *engine)
{
    if (!gw_engine_check(scope, engine))
        return NULL;
    gw_scope writing;
    gw_scope_init_plain(&writing, scope);
    gw_row state = {.scope = &writing};
    GW_EACH_OF (gw_weight, weight, engine->weights)
        gw_row_put(&state, gw_weight_name(weight), (gw_value *)gw_snapshot(&writing, weight->leaf));
    GW_EACH_OF (gw_weight, weight, engine->weights)
        write_optimizer(&state, weight);
    gw_row_put(&state, PROGRESS, write_progress(&writing, engine));
    return gw_scope_leave_child(&writing, scope, gw_map(&writing, gw_row_args(&state)));
}

/* All of a state is read into these before any of it is used. The scope owns their tensors. */
typedef struct incoming {
    gw_tensor *leaf, *master;
    gw_optimizer_state optimizer;
} incoming;

typedef struct reading {
    gw_scope *scope;
    gw_dict unread;           /* the state's tensors, by name */
    const gw_value *progress; /* NULL for the weights alone */
} reading;

/* A copy, since it may lie in a file. */
static gw_tensor *take(reading *self, const char *key, const gw_layout *layout)
{
    gw_scope *scope = self->scope;
    gw_value *value = gw_dict_remove(&self->unread, gw_text_key(key));
    if (!value)
        return (gw_tensor *)gw_fail(scope, GW_ERR_NOT_FOUND, "it has no '%s'", key);
    const gw_tensor *given = gw_if_tensor(value);
    if (!given || !gw_has_elements(given) || !gw_dtype_is_float(given->layout.dtype) ||
        !gw_same_shape(&given->layout, layout))
        gw_fail(scope, GW_ERR_INVALID, "'%s' is %s, but should be %s", key,
                given ? GW_SHOW(&given->layout) : gw_value_describe(value), GW_SHOW(layout));
    gw_tensor *copy = gw_tensor_create(scope, layout);
    return copy && gw_copy_into(scope, copy, value) ? copy : NULL;
}

static bool has(const reading *self, const char *key)
{
    return gw_dict_get(&self->unread, gw_text_key(key)) != NULL;
}

static void read_optimizer(reading *self, const gw_weight *weight, gw_optimizer_state *state)
{
    gw_scope *scope = self->scope;
    const gw_value *record =
        gw_get(scope, gw_get(scope, self->progress, "weights"), gw_weight_name(weight));
    state->steps = gw_int_in(scope, record, "steps", 0, INT64_MAX / 2);
    state->has_momentum = gw_as_bool(scope, gw_get(scope, record, "has_momentum"));
    if (!gw_hyperparameters_from_map(scope, gw_get(scope, record, "settings"), &state->settings))
        return;
    if (state->settings.algorithm != weight->optimizer.settings.algorithm)
        gw_fail(scope, GW_ERR_INVALID, "it has %s for '%s', and the engine has %s",
                gw_algorithm_name(state->settings.algorithm), gw_weight_name(weight),
                gw_algorithm_name(weight->optimizer.settings.algorithm));
    gw_layout layout = gw_state_layout(&state->settings, &weight->master->layout);
    for (gw_state_kind kind = 0; kind < GW_STATE_KINDS; kind++) {
        const char *key = key_of(scope, kind_names[kind], weight);
        bool is_needed = state->steps && gw_state_width(&state->settings, kind, 1);
        const gw_tensor *numbers = is_needed || has(self, key) ? take(self, key, &layout) : NULL;
        state->buffers[kind] = numbers ? numbers->buffer : NULL;
    }
}

static void read_weight(reading *self, const gw_weight *weight, incoming *into)
{
    gw_scope *scope = self->scope;
    const gw_layout *wide = &weight->master->layout;
    into->master = take(self, gw_weight_name(weight), wide);
    if (self->progress && has(self, key_of(scope, MASTER, weight)))
        into->master = take(self, key_of(scope, MASTER, weight), wide);
    if (gw_ok(scope) && !gw_check_first_weights(scope, into->master))
        gw_error_locate(&scope->error, "'%s'", gw_weight_name(weight));
    into->leaf = gw_converted(scope, into->master, weight->leaf->layout.dtype);
    if (self->progress)
        read_optimizer(self, weight, &into->optimizer);
}

static void read_progress(reading *self, gw_engine *next)
{
    gw_scope *scope = self->scope;
    gw_value *stored = gw_dict_remove(&self->unread, gw_text_key(PROGRESS));
    if (!stored || !gw_ok(scope))
        return;
    const char *text = gw_tensor_data(scope, stored, GW_U8);
    const gw_value *progress =
        text ? gw_json_read(scope, text, ((gw_tensor *)stored)->count) : NULL;
    int64_t format = gw_int_in(scope, progress, "format", 1, INT32_MAX);
    if (format > FORMAT)
        gw_fail(scope, GW_ERR_INVALID, "it has format %d, which needs a later gradwire",
                (int)format);
    next->steps = gw_int_in(scope, progress, "steps", 0, INT64_MAX / 2);
    next->skipped_steps = gw_int_in(scope, progress, "skipped_steps", 0, next->steps);
    gw_loss_scale scale = {gw_as_float(scope, gw_get(scope, progress, "loss_scale")),
                           gw_int_in(scope, progress, "patience", 1, INT64_MAX),
                           gw_int_in(scope, progress, "clean_steps", 0, INT64_MAX / 2)};
    if (!(scale.now > 0 && isfinite(scale.now)))
        gw_fail(scope, GW_ERR_INVALID, "the loss scale cannot be %g", scale.now);
    if (next->options.loss_scale == GW_DYNAMIC_LOSS_SCALE)
        next->scale = scale;
    gw_error_locate(&scope->error, "'" PROGRESS "'");
    self->progress = progress;
}

static void install(gw_weight *weight, const incoming *from, bool with_optimizer)
{
    gw_tensor_take_elements(weight->leaf, from->leaf, "gw_engine_load");
    if (weight->master != weight->leaf)
        gw_tensor_take_elements(weight->master, from->master, "gw_engine_load");
    if (!with_optimizer)
        return;
    gw_optimizer_state_clear(&weight->optimizer);
    weight->optimizer = from->optimizer;
    for (size_t kind = 0; kind < GW_STATE_KINDS; kind++)
        gw_object_retain(weight->optimizer.buffers[kind]);
}

bool gw_engine_take_state(gw_scope *scope, gw_engine *engine, gw_value *state)
{
    reading self = {.scope = scope};
    gw_args items = gw_value_expect(scope, state, GW_MAP) ? gw_items(scope, state) : GW_NO_ARGS;
    for (size_t i = 0; i < items.count && gw_ok(scope); i += 2) {
        const char *key = gw_string_arg(scope, items, i);
        if (has(&self, key))
            gw_fail(scope, GW_ERR_INVALID, "it has '%s' twice", key);
        if (!gw_dict_put(&self.unread, gw_text_key(key), items.items[i + 1]))
            gw_scope_no_memory(scope);
    }
    gw_engine next = *engine;
    read_progress(&self, &next);
    incoming *all = gw_scope_allocate(scope, engine->weights.count + 1, sizeof *all);
    for (size_t i = 0; all && i < engine->weights.count && gw_ok(scope); i++)
        read_weight(&self, &engine->weights.items[i], &all[i]);
    const gw_dict_entry *stray = gw_dict_next(&(gw_dict_walk){.dict = &self.unread});
    if (stray)
        gw_fail(scope, GW_ERR_INVALID, "the engine has no use for its '%s'", stray->key);
    gw_dict_clear(&self.unread, NULL);
    if (!all || !gw_ok(scope))
        return false;
    for (size_t i = 0; i < engine->weights.count; i++)
        install(&engine->weights.items[i], &all[i], self.progress);
    engine->steps = next.steps;
    engine->skipped_steps = next.skipped_steps;
    engine->scale = next.scale;
    engine->is_half_updated = false;
    return true;
}

void gw_engine_load(gw_scope *scope, gw_engine *engine, gw_value *state)
{
    if (!gw_engine_check(scope, engine))
        return;
    gw_scope loading;
    gw_scope_init_plain(&loading, scope);
    if (gw_engine_take_state(&loading, engine, state)) {
        engine->is_freshly_loaded = true;
        gw_engine_leave_group(engine);
    }
    gw_error_locate(&loading.error, "the engine's state");
    gw_scope_leave_child(&loading, scope, NULL);
}
