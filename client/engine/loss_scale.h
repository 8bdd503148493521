/* How the loss scale follows overflows, by DeepSpeed's rule. */
#pragma once

#include <gradwire/engine.h>

typedef struct gw_loss_scale {
    double now;
    int64_t patience;    /* the overflow that finds it at 1 halves the scale */
    int64_t clean_steps; /* since the last overflow or doubling */
} gw_loss_scale;

gw_loss_scale gw_loss_scale_start(const gw_engine_options *options);

/* After each update. False for an overflow that no lower scale could cure. */
bool gw_loss_scale_follow(gw_loss_scale *scale, const gw_engine_options *options, bool overflowed);
