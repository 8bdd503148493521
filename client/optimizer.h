/* The worker's side of an optimizer: its groups' settings, and which weights it steps. */
#pragma once

#include "base/value.h"

#include <gradwire/optimizer.h>

/* Weights, as two rows of the same length. For a parameter they are its handle and its name. For a
 * leaf they are the object that updates it, and the reference to it. */
typedef struct gw_trainees {
    gw_args targets, leaves;
} gw_trainees;

/* Those of the optimizer and its groups, held by the scope. None at all is an error. */
gw_trainees gw_optimizer_trainees(gw_scope *scope, gw_optimizer *optimizer);

/* Its settings, as the servers take them, for weights that are to join it. Fails the scope if those
 * are in another of its groups. */
gw_value *gw_optimizer_terms(gw_scope *scope, gw_optimizer *optimizer, gw_value *weights);

/* Once their owner has the settings. */
void gw_optimizer_enrol(gw_scope *scope, gw_optimizer *optimizer, gw_value *weights,
                        gw_value *target);
