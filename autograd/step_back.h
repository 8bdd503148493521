/* A pass's step through one op. */
#pragma once

#include "autograd/tape.h"

/* Adds to `totals`, which has a gradient for each entry of the tape, those of the entry's inputs.
 */
void gw_step_back(gw_scope *scope, gw_entry *entry, gw_value *gradient, bool retains_graph,
                  gw_value **totals);
