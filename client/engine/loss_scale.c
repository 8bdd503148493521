#include "client/engine/loss_scale.h"

#include <float.h>
#include <math.h>

gw_loss_scale gw_loss_scale_start(const gw_engine_options *options)
{
    bool is_dynamic = options->loss_scale == GW_DYNAMIC_LOSS_SCALE;
    return (gw_loss_scale){is_dynamic ? options->initial_loss_scale : options->loss_scale,
                           .patience = options->hysteresis};
}

static bool back_off(gw_loss_scale *scale, double lowest)
{
    scale->clean_steps = 0;
    if (scale->patience > 1) {
        scale->patience--;
        return true;
    }
    bool can_fall = scale->now > lowest;
    scale->now = fmax(scale->now / 2, lowest);
    return can_fall;
}

bool gw_loss_scale_follow(gw_loss_scale *scale, const gw_engine_options *options, bool overflowed)
{
    if (options->loss_scale != GW_DYNAMIC_LOSS_SCALE)
        return !overflowed || options->loss_scale != 1;
    if (overflowed)
        return back_off(scale, options->min_loss_scale);
    bool doubles = ++scale->clean_steps >= options->loss_scale_window;
    if (doubles || options->consecutive_hysteresis)
        scale->patience = options->hysteresis;
    if (doubles) {
        scale->now = fmin(scale->now * 2, DBL_MAX); /* halving an infinity would not help */
        scale->clean_steps = 0;
    }
    return true;
}
