/* Where the time of a batch, and of an update, went. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>

typedef enum gw_timer {
    GW_TIMER_FORWARD,
    GW_TIMER_BACKWARD,
    GW_TIMER_BACKWARD_INNER,
    GW_TIMER_BACKWARD_ALLREDUCE, /* only what the pass did not hide */
    GW_TIMER_STEP,
    GW_TIMER_COUNT
} gw_timer;

typedef struct gw_timers {
    gw_time this_batch[GW_TIMER_COUNT], last_batch[GW_TIMER_COUNT];
    gw_time this_update[GW_TIMER_COUNT], last_update[GW_TIMER_COUNT];
} gw_timers;

/* Returns the time now. */
static inline gw_time gw_timer_stop(gw_timers *timers, gw_timer which, gw_time began)
{
    gw_time now = gw_now();
    timers->this_batch[which] += now - began;
    return now;
}

static inline void gw_timers_end_batch(gw_timers *timers, bool ends_update)
{
    for (int i = 0; i < GW_TIMER_COUNT; i++) {
        timers->this_update[i] += timers->last_batch[i] = timers->this_batch[i];
        timers->this_batch[i] = 0;
        if (ends_update) {
            timers->last_update[i] = timers->this_update[i];
            timers->this_update[i] = 0;
        }
    }
}
