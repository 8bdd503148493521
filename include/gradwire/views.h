/* Views share their elements with the tensor that they come from, so they cost no copy, and a
 * change in place to one shows in all. They take any type. A view that is sent arrives as a tensor
 * of its own. The rules at the top of ops.h hold here too. */
#ifndef GRADWIRE_VIEWS_H
#define GRADWIRE_VIEWS_H

#include <gradwire/tensor.h>

/* The same elements, through which no gradient or tangent passes. */
GW_API gw_value *gw_detach(gw_scope *scope, gw_value *x);

/* A matrix's transpose. A vector or a scalar stays as it is. */
GW_API gw_value *gw_t(gw_scope *scope, gw_value *x);
/* Swaps two dimensions. */
GW_API gw_value *gw_transpose(gw_scope *scope, gw_value *x, int dim, int other);
/* Dimension i of the result is dimension order[i] of x. */
GW_API gw_value *gw_permute(gw_scope *scope, gw_value *x, gw_shape order);

/* The elements in row-major order under another shape. One size may be -1, for whatever is left.
 * Errors: strides that allow no such view. */
GW_API gw_value *gw_view(gw_scope *scope, gw_value *x, gw_shape shape);
/* The same, but a copy where there can be no view. */
GW_API gw_value *gw_reshape(gw_scope *scope, gw_value *x, gw_shape shape);
/* As gw_reshape, but they need not know the other sizes. One joins the dimensions from `first` to
 * `last`, both included, and the other splits one. */
GW_API gw_value *gw_flatten(gw_scope *scope, gw_value *x, int first, int last);
GW_API gw_value *gw_unflatten(gw_scope *scope, gw_value *x, int dim, gw_shape sizes);
/* Repeats dimensions of size 1, and adds new ones in front. A size of -1 stays as it is. */
GW_API gw_value *gw_expand(gw_scope *scope, gw_value *x, gw_shape shape);
/* Drops that dimension if its size is 1. */
GW_API gw_value *gw_squeeze(gw_scope *scope, gw_value *x, int dim);
/* Adds a dimension of size 1, which is `dim` of the result. */
GW_API gw_value *gw_unsqueeze(gw_scope *scope, gw_value *x, int dim);

/* One entry along `dim`, without that dimension. A negative index counts from the end. */
GW_API gw_value *gw_select(gw_scope *scope, gw_value *x, int dim, int64_t index);
/* As Python's start:stop along `dim`: negative counts from the end, and past the end is the end. */
GW_API gw_value *gw_slice(gw_scope *scope, gw_value *x, int dim, int64_t start, int64_t stop);
/* A list of slices of `size` entries each, but for a shorter last one. At most 65,536 of them. */
GW_API gw_value *gw_split(gw_scope *scope, gw_value *x, int dim, int64_t size);
/* Replaces two dimensions by a last one, along their diagonal. A positive offset is above it. */
GW_API gw_value *gw_diagonal(gw_scope *scope, gw_value *x, int64_t offset, int dim, int other);

/* Any shape and strides over x, which must be contiguous. The offset counts from x's first element.
 * Errors: a negative stride, or an element outside x. */
GW_API gw_value *gw_as_strided(gw_scope *scope, gw_value *x, gw_shape shape, gw_shape strides,
                               int64_t offset);

/* Not a view: a contiguous tensor of its own. The copy may be put off until one of them changes. */
GW_API gw_value *gw_clone(gw_scope *scope, gw_value *x);

#endif
