/* Gradients, within a node and across calls and fetches.
 *
 * A scope opened with .record_gradients has a context. Ops record into it on every node that the
 * scope's calls reach, and gradients are kept there and not on the tensors, so any number of
 * contexts can use the same weights at once. A result belongs to the context that recorded it; in
 * any other it is a constant. */
#ifndef GRADWIRE_AUTOGRAD_H
#define GRADWIRE_AUTOGRAD_H

#include <gradwire/tensor.h>

/* A leaf: a tensor with the same floating-point elements, whose gradient every context collects. */
GW_API gw_value *gw_require_grad(gw_scope *scope, gw_value *tensor);

/* Adds the gradient of a one-element `loss` to every leaf and parameter behind it, on whichever
 * node, and returns when all have finished. Results that the loss does not use need no care.
 * Values saved for the pass are freed, so a second pass through the same ops is an error.
 * Errors: one on another node names that node. The context's gradients are then incomplete. */
GW_API void gw_backward(gw_scope *scope, gw_value *loss);

/* The gradient so far, in this scope's context, of a leaf, a parameter or a reference to a leaf.
 * It is nil when none has arrived. */
GW_API gw_value *gw_gradient(gw_scope *scope, gw_value *of);

#endif
