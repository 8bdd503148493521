/* Where gradients end up. A named leaf is the same leaf on every node: each collects the gradient
 * of its own uses. */
#pragma once

#include "autograd/context.h"

/* A tensor with the same elements that is the leaf of that name, if the scope records. */
gw_value *gw_as_named_leaf(gw_scope *scope, gw_value *tensor, const char *name);

/* The same for some rows of the table of that name, whose gradient is so a keyed one. The keys are
 * packed. */
gw_value *gw_as_rows_of(gw_scope *scope, gw_value *rows, gw_value *keys, const char *name);

/* In the rest, `leaf` is a tensor, or the name of a named leaf. */

/* This node's gradient, or nil. With `take`, the context no longer has it. */
gw_value *gw_leaf_gradient(gw_scope *scope, gw_value *leaf, bool take);
void gw_scale_leaf_gradient(gw_scope *scope, gw_value *leaf, gw_value *factor);
void gw_add_named_gradient(gw_scope *scope, gw_value *name, gw_value *gradient);
