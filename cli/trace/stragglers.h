/* How each node's steps compare with the others'. */
#pragma once

#include "cli/trace/path.h"

typedef struct gw_trainer {
    size_t steps;
    gw_time median, slowest;
    /* For how long, in each step of another node, that one was blocked while its critical path ran
     * through this one's steps. Warm-ups are left out. */
    gw_time delay;
    const gw_span *warm_up;        /* its first step, if it has enough to do without that */
    bool holds_others_up, is_slow; /* either makes it a straggler */
} gw_trainer;

/* One for each track. The scope owns them. */
const gw_trainer *gw_compare_trainers(gw_scope *scope, gw_steps *steps);
