/* Tensor arithmetic, with PyTorch's meanings. Every op that gives floating point has a gradient and
 * a forward-mode derivative. GW_F16 and GW_BF16 are computed in GW_F32, and rounded once an op.
 *
 * A reference or a parameter can stand for any tensor, but in the ops that work in place. The op
 * then starts on the owner of the first reference, which fetches any others, and gives a reference
 * as gw_remote does. Gradients flow through it, and its errors show when the result is fetched. To
 * choose the node, call "gw.add", "gw.relu" and so on there (see docs/protocol.md).
 *
 * Errors: a wrong type, shape or index is GW_ERR_INVALID, and a result past the limits of tensor.h
 * is GW_ERR_LIMIT. Both name the op and the values. */
#ifndef GRADWIRE_OPS_H
#define GRADWIRE_OPS_H

#include <gradwire/tensor.h>

/* a + b, a - b, a * b, a / b, and a to the power of b, element by element, with broadcasting.
 * Either may be a number. Types are promoted as in PyTorch, and integers wrap around. Integers
 * divide to GW_F32, and an integer to a negative integer power is rounded toward 0. */
GW_API gw_value *gw_add(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_sub(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_mul(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_div(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_pow(gw_scope *scope, gw_value *a, gw_value *b);

/* The same five written over x, and x = b. They return x, and gradients flow as they would through
 * a new tensor. A copy that was sent, or is being sent, does not change.
 * Threads: no other may be using x or a view of its elements, also through a reference.
 * Errors: a result of another shape than x, or floating point for an integer x (gw_assign casts);
 * an x that repeats elements, as gw_expand's does; in a recording scope, a leaf or a view of one.
 * If an op has saved x, the backward pass through that op fails. */
GW_API gw_value *gw_add_in_place(gw_scope *scope, gw_value *x, gw_value *b);
GW_API gw_value *gw_sub_in_place(gw_scope *scope, gw_value *x, gw_value *b);
GW_API gw_value *gw_mul_in_place(gw_scope *scope, gw_value *x, gw_value *b);
GW_API gw_value *gw_div_in_place(gw_scope *scope, gw_value *x, gw_value *b);
GW_API gw_value *gw_pow_in_place(gw_scope *scope, gw_value *x, gw_value *b);
GW_API gw_value *gw_assign(gw_scope *scope, gw_value *x, gw_value *b);

/* The function of each element. Integers give GW_F32. */
GW_API gw_value *gw_exp(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_log(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_sqrt(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_sin(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_cos(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_tanh(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_sigmoid(gw_scope *scope, gw_value *x);
/* x times the normal distribution function of x, not its approximation by tanh. */
GW_API gw_value *gw_gelu(gw_scope *scope, gw_value *x);
/* max(x, 0) and |x|, in x's type. Their slope at 0 is 0. */
GW_API gw_value *gw_relu(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_abs(gw_scope *scope, gw_value *x);
/* Each bound is a number, or gw_nil for none. */
GW_API gw_value *gw_clamp(gw_scope *scope, gw_value *x, gw_value *low, gw_value *high);

/* a == b, a != b, a < b, a <= b, a > b and a >= b as GW_BOOLEAN, for operands as gw_add's. */
GW_API gw_value *gw_eq(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_ne(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_lt(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_le(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_gt(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_ge(gw_scope *scope, gw_value *a, gw_value *b);
/* a where a GW_BOOLEAN condition holds, and b elsewhere. Both may be numbers. */
GW_API gw_value *gw_where(gw_scope *scope, gw_value *condition, gw_value *a, gw_value *b);

/* Floating point rounds to the nearest. To an integer type it rounds toward 0 and stops at the
 * type's bounds, and NaN gives 0. An integer wraps around. */
GW_API gw_value *gw_cast(gw_scope *scope, gw_value *x, gw_dtype dtype);

/* Each reduction goes over all elements, or along one dimension, which stays with size 1 if `keep`.
 */

/* Integers and booleans sum to GW_I64. */
GW_API gw_value *gw_sum(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_sum_along(gw_scope *scope, gw_value *x, int dim, bool keep);
/* Of floating point. */
GW_API gw_value *gw_mean(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_mean_along(gw_scope *scope, gw_value *x, int dim, bool keep);
/* NaN counts as the largest. Ties share the gradient; along a dimension, the first gets it. */
GW_API gw_value *gw_max(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_max_along(gw_scope *scope, gw_value *x, int dim, bool keep);
/* The p-norm of floating point, for any p above 0, INFINITY included. */
GW_API gw_value *gw_norm(gw_scope *scope, gw_value *x, double p);
GW_API gw_value *gw_norm_along(gw_scope *scope, gw_value *x, double p, int dim, bool keep);
/* The GW_I64 index of the first largest element along `dim`, without that dimension. */
GW_API gw_value *gw_argmax(gw_scope *scope, gw_value *x, int dim);

/* The running sums along `dim`, in the type that gw_sum gives. */
GW_API gw_value *gw_cumsum(gw_scope *scope, gw_value *x, int dim);
/* Sorts along `dim`. Equal elements keep their order, and NaN counts as the largest. */
GW_API gw_value *gw_sort(gw_scope *scope, gw_value *x, int dim, bool descending);
/* The GW_I64 indices that gw_gather would sort x by. */
GW_API gw_value *gw_argsort(gw_scope *scope, gw_value *x, int dim, bool descending);

/* Joins one or more tensors of one type along `dim`. Their other sizes must agree. */
GW_API gw_value *gw_cat(gw_scope *scope, int dim, gw_args tensors);
/* Joins tensors of one type and shape along a new dimension. */
GW_API gw_value *gw_stack(gw_scope *scope, int dim, gw_args tensors);

/* Here and in nn.h, indices are GW_I64, GW_I32 or GW_U8, and are not negative. */

/* For dim 1, result[i][j] = x[i][indices[i][j]]. The indices have x's rank and the result's shape.
 */
GW_API gw_value *gw_gather(gw_scope *scope, gw_value *x, int dim, gw_value *indices);
/* The entries along `dim` that a vector lists, in its order. */
GW_API gw_value *gw_index_select(gw_scope *scope, gw_value *x, int dim, gw_value *indices);

/* [..., m, k] by [..., k, n] gives [..., m, n], in one floating-point type. The leading dimensions
 * broadcast. A vector counts as a row on the left and as a column on the right. */
GW_API gw_value *gw_matmul(gw_scope *scope, gw_value *a, gw_value *b);

#endif
