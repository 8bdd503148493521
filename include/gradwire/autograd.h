/* Gradients, within a node and across calls and fetches.
 *
 * A scope opened with .record_gradients has a context. Ops record into it on every node that the
 * scope's calls reach, and gradients are kept there and not on the tensors, so any number of
 * contexts can use the same weights at once. A result belongs to the context that recorded it; in
 * any other it is a constant. A backward pass is not itself recorded. */
#ifndef GRADWIRE_AUTOGRAD_H
#define GRADWIRE_AUTOGRAD_H

#include <gradwire/call.h>
#include <gradwire/tensor.h>

/* A leaf: a copy of a floating-point tensor, whose gradient every context collects. */
GW_API gw_value *gw_require_grad(gw_scope *scope, gw_value *tensor);

/* Adds the gradient of a one-element `loss` to every leaf and parameter behind it, on whichever
 * node, and returns when all have finished. The loss may be a reference. Results that the loss does
 * not use need no care. Each op lets go of what it saved as the pass goes through it, so a second
 * pass that needs that is an error. Errors: one on another node names that node. The context's
 * gradients are then incomplete.
 */
GW_API void gw_backward(gw_scope *scope, gw_value *loss);

typedef struct gw_backward_options {
    size_t size;
    gw_args gradients; /* one of each root's type and shape; without them, the roots are losses */
    bool retain_graph; /* keeps the saved values, on every node, for another pass */
} gw_backward_options;

#define GW_BACKWARD_OPTIONS(...)                                                                   \
    ((gw_backward_options){.size = sizeof(gw_backward_options), __VA_ARGS__})

/* The same, as one pass from one or more roots. NULL options mean the defaults. */
GW_API void gw_backward_from(gw_scope *scope, gw_args roots, const gw_backward_options *options);

/* A copy of the gradient so far, in this scope's context, of a leaf, a parameter or a reference to
 * a leaf. It is nil when none has arrived, and sparse when all that arrived were. */
GW_API gw_value *gw_gradient(gw_scope *scope, gw_value *of);

/* Forward mode needs no context. A dual is a copy of a tensor with a tangent of the same type and
 * shape, and every op on it computes its result's tangent too.
 * Errors: a tensor with a tangent cannot be sent. gw_detach gives it without. */
GW_API gw_value *gw_dual(gw_scope *scope, gw_value *tensor, gw_value *tangent);
/* Nil for a tensor that depends on no dual. */
GW_API gw_value *gw_tangent(gw_scope *scope, gw_value *tensor);

typedef struct gw_check_options {
    size_t size;
    double step;                                   /* of the central differences */
    double absolute_tolerance, relative_tolerance; /* the error may be as large as their sum */
    bool forward_mode;                             /* checks the tangents too */
} gw_check_options;

#define GW_CHECK_OPTIONS(...)                                                                      \
    ((gw_check_options){.size = sizeof(gw_check_options),                                          \
                        .step = 1e-6,                                                              \
                        .absolute_tolerance = 1e-5,                                                \
                        .relative_tolerance = 1e-3,                                                \
                        __VA_ARGS__})

/* Compares the derivative of each element of a function's GW_F64 result, by each element of each
 * floating-point input, with finite differences. Those inputs must be GW_F64; others are passed as
 * they are. The function runs many times, in contexts of its own, and may make calls.
 * Errors: GW_ERR_FAILED names the first pair that differs. Over 2^24 pairs is GW_ERR_LIMIT. */
GW_API void gw_check_gradients(gw_scope *scope, gw_function *function, gw_args inputs, void *data,
                               const gw_check_options *options);

#endif
