/* The model as a pipeline: its first half on server0, and its second on server1. */
#pragma once

#include "model.h"

enum { MOST_MICRO_BATCHES = 64 };

typedef struct pipeline {
    gw_value *front, *back;
} pipeline;

/* Creates the two modules, or attaches to them. The servers need none of this code. */
pipeline host_stages(gw_scope *scope, sizes shape, gw_generator *random, gw_optimizer *optimizer);

/* Leaves the gradients of the mean loss on the text in the step's context, and returns that loss.
 */
double run_pipeline(gw_scope *step, pipeline stages, gw_value *text, int64_t micro_batches);
