/* What the engine does for a model's forward pass. */
#include "client/engine/engine.h"

#include <inttypes.h>
#include <math.h>

gw_value *gw_engine_forward(gw_scope *scope, gw_engine *engine, gw_model *model, gw_args inputs,
                            void *data)
{
    gw_value *weights = gw_engine_weights(scope, engine);
    if (!weights || !model)
        return gw_fail(scope, GW_ERR_INVALID, "the model is NULL");
    gw_time began = gw_now();
    gw_value *output = model(scope, weights, inputs, data);
    if (scope->context) /* an evaluation is no part of a step */
        gw_timer_stop(&engine->timers, GW_TIMER_FORWARD, began);
    return gw_ok(scope) ? output : NULL;
}

/* DeepSpeed sets it in each update, before it counts that one. */
double gw_engine_theta(const gw_engine *engine)
{
    double last = engine->options.layer_drop_theta;
    double counted = engine->steps ? (double)(engine->steps - 1) : 0;
    return (1 - last) * exp(-engine->options.layer_drop_gamma * counted) + last;
}

double gw_engine_layer_scale(gw_scope *scope, gw_engine *engine, gw_generator *generator,
                             int64_t layer, int64_t layers)
{
    if (layer < 0 || layer >= layers)
        gw_fail(scope, GW_ERR_INVALID, "there is no layer %" PRId64 " among %" PRId64, layer,
                layers);
    if (!gw_engine_check(scope, engine))
        return 0;
    if (!scope->context)
        return 1;
    gw_scope drawing;
    gw_scope_init_plain(&drawing, scope);
    double draw = gw_as_float(&drawing, gw_rand(&drawing, generator, GW_F64, GW_SCALAR_SHAPE));
    gw_scope_leave_child(&drawing, scope, NULL);
    double slope = (1 - gw_engine_theta(engine)) / (double)layers;
    return gw_ok(scope) && draw < 1 - (double)layer * slope ? 1 / (1 - (double)(layer + 1) * slope)
                                                            : 0;
}
