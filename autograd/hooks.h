/* The hooks of an entry. */
#pragma once

#include "autograd/context.h"

/* As gw_hook_tensor, but false, with no error, for a leaf that the context has not used. */
bool gw_hook_if_used(gw_scope *scope, gw_tensor *leaf, gw_tensor_hook *hook, void *data);
/* Removes the leaf's hooks that have that data. None is running when it returns. */
void gw_unhook(gw_context *context, const gw_tensor *leaf, const void *data);

/* They may replace the gradient, which is held. */
void gw_run_tensor_hooks(gw_scope *scope, const gw_entry *entry, gw_value **gradient);

/* Returns the inputs' gradients as the hooks leave them. */
gw_args gw_run_op_hooks(gw_scope *scope, const gw_entry *entry, gw_value *gradient,
                        gw_args input_gradients);

/* Checks a list of the program's, with a gradient or nil for each input, and returns copies. */
gw_args gw_accept_gradients(gw_scope *scope, const gw_entry *entry, gw_value *list);
