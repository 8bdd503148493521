/* One optimizer step over one tensor, as a backend performs it: a single pass over memory. */
#pragma once

#include <gradwire/optimizer.h>

enum { GW_MAX_OPTIMIZER_SLOTS = 2 };

typedef struct gw_update {
    const gw_optimizer_options *settings;
    double learning_rate; /* after the schedule */
    int64_t step;         /* the first is 1 */
    size_t count;
    const void *gradient;
    const void *weights;
    void *new_weights;                   /* may be the same as `weights` */
    void *slots[GW_MAX_OPTIMIZER_SLOTS]; /* SGD: the momentum, if any. Adam: the two moments. */
} gw_update;
