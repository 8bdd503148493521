/* One optimizer step over one tensor, as a backend performs it: a single pass over memory. */
#pragma once

#include <gradwire/optimizer.h>

enum { GW_ALGORITHM_COUNT = GW_ALGORITHM_FTRL + 1 };

/* What an optimizer keeps for each weight. */
typedef enum gw_state_kind {
    GW_STATE_SUM,     /* of gradients: the momentum, Adam's first moment, FTRL's z */
    GW_STATE_SQUARES, /* row-wise Adagrad has one for each row */
    GW_STATE_EXTRA,   /* amsgrad's maximum, or centered RMSprop's mean */
    GW_STATE_KINDS
} gw_state_kind;

typedef struct gw_update {
    const gw_optimizer_options *settings;
    /* With the schedule and all else that depends on the step. */
    double rate, epsilon;
    double decay;  /* so much of a weight is added to its gradient */
    double kept;   /* and so much of it is there before the step */
    double intake; /* of the gradient, into SGD's momentum */

    size_t rows, width;     /* of the gradient */
    const int64_t *indices; /* of the rows that it is for, each once; NULL for all */
    const void *gradient;
    const void *weights;
    void *new_weights;           /* may be the same as `weights` */
    void *state[GW_STATE_KINDS]; /* NULL where the settings need none */
} gw_update;
