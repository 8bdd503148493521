#include "client/engine/report.h"

#include "base/text.h"
#include "client/monitor/scalars.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const timer_names[GW_TIMER_COUNT] = {"forward", "backward", "backward_inner",
                                                        "backward_allreduce", "step"};

static double milliseconds(gw_time time)
{
    return (double)time / GW_MILLISECOND;
}

static bool read_timer(const gw_timers *timers, const char *name, double *value)
{
    for (size_t i = 0; i < GW_TIMER_COUNT; i++) {
        size_t length = strlen(timer_names[i]);
        if (strncmp(name, timer_names[i], length) != 0)
            continue;
        bool of_update = strcmp(name + length, "_ms") == 0;
        if (of_update || strcmp(name + length, "_microstep_ms") == 0) {
            *value = milliseconds(of_update ? timers->last_update[i] : timers->last_batch[i]);
            return true;
        }
    }
    return false;
}

double gw_engine_get(gw_scope *scope, gw_engine *engine, const char *name)
{
    if (!name)
        gw_fail(scope, GW_ERR_INVALID, "the name is NULL");
    if (!gw_engine_check(scope, engine) || !name)
        return 0;
    const struct {
        const char *name;
        double value;
    } figures[] = {{"steps", (double)engine->steps},
                   {"skipped_steps", (double)engine->skipped_steps},
                   {"loss", engine->loss},
                   {"gradient_norm", engine->gradient_norm},
                   {"loss_scale", engine->scale.now},
                   {"theta", gw_engine_theta(engine)}};
    for (size_t i = 0; i < GW_COUNT_OF(figures); i++) {
        if (strcmp(name, figures[i].name) == 0)
            return figures[i].value;
    }
    double time;
    if (read_timer(&engine->timers, name, &time))
        return time;
    if (strcmp(name, "memory_bytes") == 0)
        return (double)gw_resident_size(false);
    if (strcmp(name, "peak_memory_bytes") == 0)
        return (double)gw_resident_size(true);
    if (!engine->weights.count) {
        gw_fail(scope, GW_ERR_INVALID, "the engine has no tensors, and so no '%s'", name);
        return 0;
    }
    const gw_optimizer_state *first = &engine->weights.items[0].optimizer;
    return gw_hyperparameters_read(scope, &first->settings, first->steps, name);
}

typedef struct line {
    char text[1024];
} line;

/* For each optimizer, with Adam's first beta as its momentum. */
static void add_rates(line *out, const gw_engine *engine)
{
    line rates = {""};
    line momenta = {""};
    GW_EACH_OF (const gw_weight, weight, engine->weights) {
        const gw_optimizer_options *settings = &weight->optimizer.settings;
        if (!weight->starts_optimizer)
            continue;
        const char *comma = *rates.text ? "," : "";
        GW_APPEND(rates.text, "%s%.3g", comma,
                  gw_learning_rate(settings, weight->optimizer.steps + 1));
        GW_APPEND(momenta.text, "%s%.3g", comma, settings->momentum + settings->beta1);
    }
    GW_APPEND(out->text, "  lr %s  momentum %s", rates.text, momenta.text);
}

static void record_scalars(gw_scope *scope, const gw_engine *engine)
{
    char tag[64];
    int64_t step = engine->steps;
    gw_record_scalar(scope, "train/loss", step, engine->loss);
    gw_record_scalar(scope, "train/gradient_norm", step, engine->gradient_norm);
    gw_record_scalar(scope, "train/loss_scale", step, engine->scale.now);
    int optimizers = 0;
    GW_EACH_OF (const gw_weight, weight, engine->weights) {
        if (!weight->starts_optimizer)
            continue;
        snprintf(tag, sizeof tag, "train/learning_rate");
        if (optimizers++)
            GW_APPEND(tag, "_%d", optimizers);
        int64_t last = weight->optimizer.steps ? weight->optimizer.steps : 1;
        gw_record_scalar(scope, tag, step, gw_learning_rate(&weight->optimizer.settings, last));
    }
    for (size_t i = 0; i < GW_TIMER_COUNT; i++) {
        snprintf(tag, sizeof tag, "time/%s_ms", timer_names[i]);
        gw_record_scalar(scope, tag, step, milliseconds(engine->timers.last_update[i]));
    }
}

void gw_engine_report(const gw_engine *engine)
{
    if (gw_records_scalars(engine->group->node)) {
        gw_scope scope; /* its own, since a step that failed is worth a point too */
        gw_scope_init_on(&scope, engine->group->node);
        record_scalars(&scope, engine);
        gw_scope_clear(&scope);
    }
    const gw_engine_options *options = &engine->options;
    if (!options->report_steps || engine->steps % options->report_steps || engine->group->rank)
        return;
    line out = {""};
    GW_APPEND(out.text, "step %" PRId64 "  loss %.4f  norm %.3g", engine->steps, engine->loss,
              engine->gradient_norm);
    add_rates(&out, engine);
    if (options->loss_scale != 1)
        GW_APPEND(out.text, "  loss_scale %g  skipped %" PRId64, engine->scale.now,
                  engine->skipped_steps);
    if (options->layer_drop_theta != 1)
        GW_APPEND(out.text, "  theta %.3f", gw_engine_theta(engine));
    for (size_t i = 0; i < GW_TIMER_COUNT; i++)
        GW_APPEND(out.text, "%s %s %.2f", i ? "" : "  ms:", timer_names[i],
                  milliseconds(engine->timers.last_update[i]));
    fprintf(stderr, "%s  MiB: now %zu peak %zu\n", out.text, gw_resident_size(false) >> 20,
            gw_resident_size(true) >> 20);
}
