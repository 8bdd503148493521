#include "train/hyperparameters.h"

#include "kernels/update.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    SGD = 1 << GW_ALGORITHM_SGD,
    DENSE_ADAMS = 1 << GW_ALGORITHM_ADAM | 1 << GW_ALGORITHM_ADAMW,
    ADAMS = DENSE_ADAMS | 1 << GW_ALGORITHM_SPARSE_ADAM,
    RMSPROP = 1 << GW_ALGORITHM_RMSPROP,
    ADAGRADS = 1 << GW_ALGORITHM_ADAGRAD | 1 << GW_ALGORITHM_ROW_ADAGRAD,
    FTRL = 1 << GW_ALGORITHM_FTRL,
    ANY = (1 << GW_ALGORITHM_COUNT) - 1
};

#define FIELD(name) #name, offsetof(gw_optimizer_options, name)

typedef struct setting {
    const char *name;
    size_t offset;
    enum { CHOICE, FLAG, WHOLE, REAL, FIXED_REAL } type;
    unsigned algorithms; /* for any other it must be 0 */
    double low, below;
} setting;

static const setting table[] = {
    {FIELD(algorithm), CHOICE, ANY, 0, GW_ALGORITHM_COUNT},
    {FIELD(schedule), CHOICE, ANY, 0, GW_SCHEDULE_COSINE + 1},
    {FIELD(warmup_steps), WHOLE, ANY, 0, 0x1p53},
    {FIELD(total_steps), WHOLE, ANY, 0, 0x1p53},
    {FIELD(learning_rate), REAL, ANY, 0, FLT_MAX},
    {FIELD(final_learning_rate), REAL, ANY, 0, FLT_MAX},
    {FIELD(weight_decay), REAL, SGD | DENSE_ADAMS | RMSPROP | ADAGRADS, 0, FLT_MAX},
    /* With less, a gradient of 0 could make its weight 0 / 0. */
    {FIELD(epsilon), REAL, ADAMS | RMSPROP | ADAGRADS, 1e-30, FLT_MAX},
    {FIELD(momentum), REAL, SGD | RMSPROP, 0, FLT_MAX},
    {FIELD(dampening), REAL, SGD, 0, 1},
    {FIELD(beta1), REAL, ADAMS, 0, 1},
    {FIELD(beta2), REAL, ADAMS, 0, 1},
    {FIELD(alpha), REAL, RMSPROP, 0, 1},
    {FIELD(learning_rate_decay), REAL, ADAGRADS, 0, FLT_MAX},
    {FIELD(initial_accumulator), FIXED_REAL, ADAGRADS | FTRL, 0, FLT_MAX},
    {FIELD(learning_rate_power), REAL, FTRL, -FLT_MAX, FLT_MAX},
    {FIELD(l1), REAL, FTRL, 0, FLT_MAX},
    {FIELD(l2), REAL, FTRL, 0, FLT_MAX},
    {FIELD(l2_shrinkage), REAL, FTRL, 0, FLT_MAX},
    {FIELD(beta), REAL, FTRL, 0, FLT_MAX},
    {FIELD(nesterov), FLAG, SGD, 0, 2},
    {FIELD(amsgrad), FLAG, DENSE_ADAMS, 0, 2},
    {FIELD(centered), FLAG, RMSPROP, 0, 2},
};

#define EACH_SETTING(each)                                                                         \
    for (const setting *each = table; /* NOLINT(bugprone-macro-parentheses) */                     \
         (each) < table + GW_COUNT_OF(table); (each)++)

const char *gw_algorithm_name(gw_algorithm algorithm)
{
    static const char *const names[GW_ALGORITHM_COUNT] = {
        "SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "row-wise Adagrad", "SparseAdam", "FTRL"};
    return names[algorithm];
}

static double get(const gw_optimizer_options *settings, const setting *which)
{
    const void *field = (const char *)settings + which->offset;
    switch (which->type) {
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

static void set(gw_scope *scope, gw_optimizer_options *settings, const setting *which,
                gw_value *value)
{
    void *field = (char *)settings + which->offset;
    switch (which->type) {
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
    gw_error_locate(&scope->error, "%s", which->name);
}

static const setting *find(gw_scope *scope, const char *name)
{
    EACH_SETTING (each) {
        if (strcmp(each->name, name) == 0)
            return gw_ok(scope) ? each : NULL;
    }
    gw_fail(scope, GW_ERR_INVALID, "no optimizer has a setting '%s'", name);
    return NULL;
}

static bool applies(const gw_optimizer_options *settings, const setting *which)
{
    return which->algorithms == ANY || which->algorithms & 1U << settings->algorithm;
}

static bool check_applies(gw_scope *scope, const gw_optimizer_options *settings,
                          const setting *which)
{
    return applies(settings, which) || gw_fail(scope, GW_ERR_INVALID, "%s is not a setting of %s",
                                               which->name, gw_algorithm_name(settings->algorithm));
}

static bool check_each(gw_scope *scope, const gw_optimizer_options *settings)
{
    EACH_SETTING (each) {
        double number = get(settings, each);
        if (applies(settings, each) && !(number >= each->low && number < each->below))
            return gw_fail(scope, GW_ERR_INVALID, "%s must be at least %g and below %g, not %g",
                           each->name, each->low, each->below, number);
        if (number != 0 && !check_applies(scope, settings, each))
            return false;
    }
    return true;
}

bool gw_hyperparameters_check(gw_scope *scope, const gw_optimizer_options *settings)
{
    if (!check_each(scope, settings))
        return false;
    if (settings->nesterov && (settings->momentum == 0 || settings->dampening != 0))
        gw_fail(scope, GW_ERR_INVALID, "nesterov needs momentum, and no dampening");
    if (settings->dampening != 0 && settings->momentum == 0)
        gw_fail(scope, GW_ERR_INVALID, "dampening needs momentum");
    if (settings->learning_rate_power > 0)
        gw_fail(scope, GW_ERR_INVALID, "learning_rate_power must be at most 0, not %g",
                settings->learning_rate_power);
    if (settings->schedule == GW_SCHEDULE_CONSTANT &&
        (settings->total_steps || settings->final_learning_rate != 0))
        gw_fail(scope, GW_ERR_INVALID, "%s needs a schedule, such as GW_SCHEDULE_LINEAR",
                settings->total_steps ? "total_steps" : "final_learning_rate");
    if (settings->schedule != GW_SCHEDULE_CONSTANT &&
        settings->total_steps <= settings->warmup_steps)
        gw_fail(scope, GW_ERR_INVALID,
                "the schedule needs total_steps (%" PRId64 ") above warmup_steps (%" PRId64 ")",
                settings->total_steps, settings->warmup_steps);
    return gw_ok(scope);
}

/* Zeros are left out, so that a server need know only the settings that are in use. */
gw_value *gw_hyperparameters_to_map(gw_scope *scope, const gw_optimizer_options *settings)
{
    gw_row items = {.scope = scope};
    EACH_SETTING (each) {
        double number = get(settings, each);
        if (number == 0)
            continue;
        gw_row_add(&items, gw_string(scope, each->name));
        if (each->type == FLAG)
            gw_row_add(&items, gw_bool(scope, true));
        else
            gw_row_add(&items, each->type >= REAL ? gw_float(scope, number)
                                                  : gw_int(scope, (int64_t)number));
    }
    return gw_map(scope, gw_row_args(&items));
}

bool gw_hyperparameters_from_map(gw_scope *scope, const gw_value *map,
                                 gw_optimizer_options *settings)
{
    *settings = (gw_optimizer_options){.size = sizeof *settings};
    gw_args items = gw_value_expect(scope, map, GW_MAP) ? gw_items(scope, map) : GW_NO_ARGS;
    for (size_t i = 0; i < items.count; i += 2) {
        const setting *known = find(scope, gw_string_arg(scope, items, i));
        if (known)
            set(scope, settings, known, items.items[i + 1]);
    }
    return gw_ok(scope) && gw_hyperparameters_check(scope, settings);
}

static const setting *first_difference(const gw_optimizer_options *a, const gw_optimizer_options *b)
{
    EACH_SETTING (each) {
        if (get(a, each) != get(b, each))
            return each;
    }
    return NULL;
}

bool gw_hyperparameters_equal(const gw_optimizer_options *a, const gw_optimizer_options *b)
{
    return !first_difference(a, b);
}

bool gw_hyperparameters_match(gw_scope *scope, const gw_optimizer_options *existing,
                              const gw_optimizer_options *given)
{
    if (existing->algorithm != given->algorithm)
        return gw_fail(scope, GW_ERR_INVALID, "it exists with %s, not %s",
                       gw_algorithm_name(existing->algorithm), gw_algorithm_name(given->algorithm));
    const setting *which = first_difference(existing, given);
    return !which || gw_fail(scope, GW_ERR_INVALID,
                             "it exists with an optimizer whose %s is %.15g, not %.15g",
                             which->name, get(existing, which), get(given, which));
}

double gw_hyperparameters_read(gw_scope *scope, const gw_optimizer_options *settings,
                               int64_t steps_done, const char *name)
{
    if (strcmp(name, "steps") == 0)
        return (double)steps_done;
    if (strcmp(name, "scheduled_learning_rate") == 0)
        return gw_learning_rate(settings, steps_done + 1);
    const setting *which = find(scope, name);
    return which && check_applies(scope, settings, which) ? get(settings, which) : 0;
}

bool gw_hyperparameters_change(gw_scope *scope, gw_optimizer_options *settings, const char *name,
                               double value)
{
    const setting *which = find(scope, name);
    if (!which || !check_applies(scope, settings, which))
        return false;
    if (which->type != REAL && which->type != WHOLE)
        return gw_fail(scope, GW_ERR_INVALID, "%s is fixed when an optimizer is made", name);
    gw_optimizer_options changed = *settings;
    set(scope, &changed, which, gw_float(scope, value));
    if (gw_ok(scope) && gw_hyperparameters_check(scope, &changed))
        *settings = changed;
    return gw_ok(scope);
}

double gw_learning_rate(const gw_optimizer_options *settings, int64_t step)
{
    if (step <= settings->warmup_steps)
        return settings->learning_rate * ((double)step / (double)settings->warmup_steps);
    if (settings->schedule == GW_SCHEDULE_CONSTANT)
        return settings->learning_rate;
    double left = fmax(0, (double)(settings->total_steps - step + 1) /
                              (double)(settings->total_steps - settings->warmup_steps));
    double share = settings->schedule == GW_SCHEDULE_COSINE ? (1 - cos(M_PI * left)) / 2 : left;
    return settings->final_learning_rate +
           (settings->learning_rate - settings->final_learning_rate) * share;
}
