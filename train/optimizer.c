#include "train/optimizer.h"

#include "kernels/backend.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

enum { SGD = 1 << GW_ALGORITHM_SGD, ADAM = 1 << GW_ALGORITHM_ADAM, ANY = SGD | ADAM };

#define FIELD(name) #name, offsetof(gw_optimizer_options, name)

static const struct setting {
    const char *name;
    size_t offset;
    enum { CHOICE, FLAG, WHOLE, REAL } type;
    unsigned algorithms; /* for any other it must be 0 */
    double low, below;
} settings_table[] = {
    {FIELD(algorithm), CHOICE, ANY, 0, GW_ALGORITHM_ADAM + 1},
    {FIELD(schedule), CHOICE, ANY, 0, GW_SCHEDULE_LINEAR + 1},
    {FIELD(warmup_steps), WHOLE, ANY, 0, 0x1p53},
    {FIELD(total_steps), WHOLE, ANY, 0, 0x1p53},
    {FIELD(learning_rate), REAL, ANY, 0, FLT_MAX},
    {FIELD(weight_decay), REAL, ANY, 0, FLT_MAX},
    {FIELD(beta1), REAL, ADAM, 0, 1},
    {FIELD(beta2), REAL, ADAM, 0, 1},
    /* With less, a gradient of 0 could make its weight 0 / 0. */
    {FIELD(epsilon), REAL, ADAM, 1e-30, FLT_MAX},
    {FIELD(momentum), REAL, SGD, 0, FLT_MAX},
    {FIELD(dampening), REAL, SGD, 0, 1},
    {FIELD(nesterov), FLAG, SGD, 0, 2},
};

#define EACH_SETTING(each)                                                                         \
    for (const struct setting *each = settings_table; /* NOLINT(bugprone-macro-parentheses) */     \
         (each) < settings_table + GW_COUNT_OF(settings_table); (each)++)

static double get(const gw_optimizer_options *settings, const struct setting *setting)
{
    const void *field = (const char *)settings + setting->offset;
    switch (setting->type) {
    case CHOICE:
        return *(const unsigned *)field;
    case FLAG:
        return *(const bool *)field;
    case WHOLE:
        return (double)*(const int64_t *)field;
    default:
        return *(const double *)field;
    }
}

static void set(gw_scope *scope, gw_optimizer_options *settings, const struct setting *setting,
                gw_value *value)
{
    void *field = (char *)settings + setting->offset;
    switch (setting->type) {
    case CHOICE:
        *(unsigned *)field = (unsigned)gw_int_arg(scope, GW_ARGS(value), 0, 0, UINT8_MAX);
        break;
    case FLAG:
        *(bool *)field = gw_as_bool(scope, value);
        break;
    case WHOLE:
        *(int64_t *)field = gw_as_int(scope, value);
        break;
    default:
        *(double *)field = gw_as_float(scope, value);
    }
}

static void check_each(gw_scope *scope, const gw_optimizer_options *settings)
{
    EACH_SETTING (each) {
        double number = get(settings, each);
        bool applies = each->algorithms == ANY || each->algorithms & 1U << settings->algorithm;
        if (applies && !(number >= each->low && number < each->below)) {
            gw_fail(scope, GW_ERR_INVALID, "%s must be at least %g and below %g, not %g",
                    each->name, each->low, each->below, number);
            return;
        }
        if (!applies && number != 0)
            gw_fail(scope, GW_ERR_INVALID, "%s is not a setting of %s", each->name,
                    settings->algorithm == GW_ALGORITHM_SGD ? "SGD" : "Adam");
    }
}

bool gw_optimizer_check(gw_scope *scope, const gw_optimizer_options *settings)
{
    check_each(scope, settings);
    if (settings->nesterov && (settings->momentum == 0 || settings->dampening != 0))
        gw_fail(scope, GW_ERR_INVALID, "nesterov needs momentum, and no dampening");
    if (settings->dampening != 0 && settings->momentum == 0)
        gw_fail(scope, GW_ERR_INVALID, "dampening needs momentum");
    if (settings->schedule == GW_SCHEDULE_CONSTANT && settings->total_steps)
        gw_fail(scope, GW_ERR_INVALID, "total_steps needs a schedule, such as GW_SCHEDULE_LINEAR");
    if (settings->schedule != GW_SCHEDULE_CONSTANT &&
        settings->total_steps <= settings->warmup_steps)
        gw_fail(scope, GW_ERR_INVALID,
                "the schedule needs total_steps (%" PRId64 ") above warmup_steps (%" PRId64 ")",
                settings->total_steps, settings->warmup_steps);
    return gw_ok(scope);
}

gw_value *gw_optimizer_to_map(gw_scope *scope, const gw_optimizer_options *settings)
{
    gw_row items = {.scope = scope};
    EACH_SETTING (each) {
        double number = get(settings, each);
        gw_row_add(&items, gw_string(scope, each->name));
        if (each->type == FLAG)
            gw_row_add(&items, gw_bool(scope, number != 0));
        else
            gw_row_add(&items, each->type == REAL ? gw_float(scope, number)
                                                  : gw_int(scope, (int64_t)number));
    }
    return gw_map(scope, gw_row_args(&items));
}

bool gw_optimizer_from_map(gw_scope *scope, const gw_value *map, gw_optimizer_options *settings)
{
    *settings = (gw_optimizer_options){.size = sizeof *settings};
    gw_args items = gw_value_expect(scope, map, GW_MAP) ? gw_items(scope, map) : GW_NO_ARGS;
    for (size_t i = 0; i < items.count; i += 2) {
        const char *name = gw_string_arg(scope, items, i);
        const struct setting *known = NULL;
        EACH_SETTING (each) {
            known = strcmp(each->name, name) == 0 ? each : known;
        }
        if (!known)
            return gw_fail(scope, GW_ERR_INVALID, "no optimizer has a setting '%s'", name);
        set(scope, settings, known, items.items[i + 1]);
    }
    return gw_optimizer_check(scope, settings);
}

bool gw_optimizer_matches(gw_scope *scope, const gw_optimizer_options *existing,
                          const gw_optimizer_options *given)
{
    EACH_SETTING (each) {
        if (get(existing, each) != get(given, each))
            gw_fail(scope, GW_ERR_INVALID,
                    "it exists with an optimizer whose %s is %.15g, not %.15g", each->name,
                    get(existing, each), get(given, each));
    }
    return gw_ok(scope);
}

bool gw_check_first_weights(gw_scope *scope, const gw_tensor *weights)
{
    if (weights &&
        !((weights->layout.dtype == GW_F32 || weights->layout.dtype == GW_F64) &&
          gw_has_elements(weights) && gw_backend_for(weights->layout.device)->all_finite(weights)))
        gw_fail(scope, GW_ERR_INVALID, "the first weights, %s, must be finite f32 or f64",
                GW_SHOW(&weights->layout));
    return gw_ok(scope);
}

double gw_learning_rate(const gw_optimizer_options *settings, int64_t step)
{
    double share = 1;
    int64_t left = settings->total_steps - step + 1;
    if (step <= settings->warmup_steps)
        share = (double)step / (double)settings->warmup_steps;
    else if (settings->schedule == GW_SCHEDULE_LINEAR)
        share =
            left > 0 ? (double)left / (double)(settings->total_steps - settings->warmup_steps) : 0;
    return settings->learning_rate * share;
}

bool gw_optimizer_state_init(gw_scope *scope, gw_optimizer_state *state,
                             const gw_optimizer_options *settings, size_t bytes)
{
    *state = (gw_optimizer_state){.settings = *settings};
    size_t slots = settings->algorithm == GW_ALGORITHM_ADAM ? 2 : settings->momentum != 0;
    for (size_t i = 0; i < slots; i++) {
        state->slots[i] = gw_buffer_create(bytes);
        if (!state->slots[i])
            return gw_scope_no_memory(scope);
        memset(state->slots[i]->bytes, 0, bytes);
    }
    return true;
}

void gw_optimizer_state_clear(gw_optimizer_state *state)
{
    for (size_t i = 0; i < GW_MAX_OPTIMIZER_SLOTS; i++)
        gw_object_release(state->slots[i]);
}

bool gw_optimizer_apply(gw_scope *scope, gw_optimizer_state *state, gw_buffer **weights,
                        const gw_tensor *gradient)
{
    gw_buffer *before = *weights;
    gw_buffer *after = gw_buffer_is_private(before) ? before : gw_buffer_create(before->size);
    if (!after)
        return gw_scope_no_memory(scope);
    state->steps++;
    gw_update update = {
        .settings = &state->settings,
        .learning_rate = gw_learning_rate(&state->settings, state->steps),
        .step = state->steps,
        .count = gradient->count,
        .gradient = gw_elements(gradient),
        .weights = before->bytes,
        .new_weights = after->bytes,
    };
    for (size_t i = 0; i < GW_MAX_OPTIMIZER_SLOTS; i++)
        update.slots[i] = state->slots[i] ? state->slots[i]->bytes : NULL;
    gw_backend_for(gradient->layout.device)->update(gradient->layout.dtype, &update);
    *weights = after;
    if (after != before)
        gw_object_release(before);
    return true;
}
