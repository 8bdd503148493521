/* Tensor arithmetic, with PyTorch's meanings. In a recording scope every op that gives floating
 * point has a gradient. Any node also runs them on request: call "gw.linear", "gw.relu" and so on
 * with the same arguments as values, where a reference stands for what it refers to.
 *
 * Errors: a wrong type, shape or index is GW_ERR_INVALID, and names the op and the values. Unless
 * a comment says otherwise, tensors must be all GW_F32 or all GW_F64. */
#ifndef GRADWIRE_OPS_H
#define GRADWIRE_OPS_H

#include <gradwire/tensor.h>

/* Elementwise, with broadcasting. One of the operands may be a number. */
GW_API gw_value *gw_add(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_sub(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_mul(gw_scope *scope, gw_value *a, gw_value *b);
GW_API gw_value *gw_div(gw_scope *scope, gw_value *a, gw_value *b);

GW_API gw_value *gw_relu(gw_scope *scope, gw_value *x);

/* Over all elements. */
GW_API gw_value *gw_sum(gw_scope *scope, gw_value *x);
GW_API gw_value *gw_mean(gw_scope *scope, gw_value *x);

/* [m, k] by [k, n] gives [m, n]. */
GW_API gw_value *gw_matmul(gw_scope *scope, gw_value *a, gw_value *b);
/* x [batch, in], weight [out, in] and bias [out] give [batch, out]. The bias may be gw_nil. */
GW_API gw_value *gw_linear(gw_scope *scope, gw_value *x, gw_value *weight, gw_value *bias);

/* The mean loss of logits [batch, classes] against GW_I64 labels [batch]. */
GW_API gw_value *gw_cross_entropy(gw_scope *scope, gw_value *logits, gw_value *labels);

/* The rest take tensors of any type. */

/* The GW_I64 index of the first largest element along `dim`. NaN counts as the largest. */
GW_API gw_value *gw_argmax(gw_scope *scope, gw_value *x, int dim);
/* To an integer type, rounds toward zero, stops at the type's bounds, and makes NaN zero. */
GW_API gw_value *gw_cast(gw_scope *scope, gw_value *x, gw_dtype dtype);
/* One size may be -1, for whatever is left. */
GW_API gw_value *gw_reshape(gw_scope *scope, gw_value *x, gw_shape shape);
/* As Python's start:stop along `dim`: negative counts from the end, and past the end is the end. */
GW_API gw_value *gw_slice(gw_scope *scope, gw_value *x, int dim, int64_t start, int64_t stop);
/* The entries along `dim` that a GW_I64 vector lists, in its order. */
GW_API gw_value *gw_index_select(gw_scope *scope, gw_value *x, int dim, gw_value *indices);

#endif
