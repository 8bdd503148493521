#include "stages.h"

static gw_value *host(gw_scope *scope, const char *name, const char *server, stage part,
                      gw_generator *random, gw_optimizer *optimizer)
{
    gw_value *description =
        gw_describe(scope, run_stage, first_weights(scope, part, random), 1, &part);
    return gw_module(
        scope, name,
        &GW_MODULE_OPTIONS(.description = description, .server = server, .optimizer = optimizer));
}

pipeline host_stages(gw_scope *scope, sizes shape, gw_generator *random, gw_optimizer *optimizer)
{
    int64_t half = shape.layers / 2;
    pipeline stages;
    stages.front = host(scope, "front", "server0", (stage){shape, 0, half}, random, optimizer);
    stages.back =
        host(scope, "back", "server1", (stage){shape, half, shape.layers}, random, optimizer);
    return stages;
}

static gw_value *go_back(gw_scope *scope, gw_future *fetched, void *unused)
{
    (void)unused;
    gw_value *loss = gw_wait(scope, fetched);
    gw_backward(scope, loss);
    return loss;
}

/* This thread waits for the front alone. So that starts on the next micro-batch while the back has
 * this one, and each goes backward as soon as its loss is known. */
double run_pipeline(gw_scope *step, pipeline stages, gw_value *text, int64_t micro_batches)
{
    if (micro_batches < 1 || micro_batches > MOST_MICRO_BATCHES) {
        gw_fail(step, GW_ERR_INVALID, "there can be 1 to %d micro-batches", MOST_MICRO_BATCHES);
        return 0;
    }
    int64_t rows = gw_size(step, text, 0);
    gw_args parts = gw_items(step, gw_split(step, text, 0, (rows - 1) / micro_batches + 1));
    gw_future *losses[MOST_MICRO_BATCHES];
    for (size_t i = 0; i < parts.count; i++) {
        gw_value *part = parts.items[i];
        gw_value *hidden = gw_forward(step, stages.front, GW_ARGS(tokens_of(step, part)));
        gw_value *logits = gw_forward_remote(step, stages.back, GW_ARGS(hidden));
        /* These ops have a reference, so they run on server1, and only the loss comes here. */
        gw_value *loss = gw_mul(step, loss_of(step, logits, part),
                                gw_float(step, (double)gw_size(step, part, 0) / (double)rows));
        losses[i] = gw_then(step, gw_fetch_async(step, loss), go_back, NULL);
    }
    double total = 0;
    for (size_t i = 0; i < parts.count; i++)
        total += gw_as_float(step, gw_wait(step, losses[i]));
    return total;
}
