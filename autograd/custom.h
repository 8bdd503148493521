/* Going back through a program's own op. Each tensor of its result has an entry of its own, whose
 * gradient goes to the op's entry as one item of a list. */
#pragma once

#include "autograd/tape.h"

/* That list, for one output. */
gw_value *gw_custom_share(gw_scope *scope, const gw_entry *output, gw_value *gradient);

/* From the sum of those lists, the gradient in the result's form. */
gw_value *gw_custom_gradient(gw_scope *scope, const gw_entry *entry, gw_value *shares);

/* A gradient or nil for each argument. */
gw_args gw_custom_backward(gw_scope *scope, const gw_entry *entry, gw_args saved,
                           gw_value *gradient);
