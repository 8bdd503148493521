/* Running the hooks of an entry. */
#pragma once

#include "autograd/tape.h"

/* They may replace the gradient, which is held. */
void gw_run_tensor_hooks(gw_scope *scope, const gw_entry *entry, gw_value **gradient);

/* Returns the inputs' gradients as the hooks leave them. */
gw_args gw_run_op_hooks(gw_scope *scope, const gw_entry *entry, gw_value *gradient,
                        gw_args input_gradients);

/* Checks a list of the program's, with a gradient or nil for each input, and returns copies. */
gw_args gw_accept_gradients(gw_scope *scope, const gw_entry *entry, gw_value *list);
