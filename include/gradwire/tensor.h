/* Tensors: their types, and reading them. factories.h makes them, and views.h, ops.h and nn.h
 * compute with them. */
#ifndef GRADWIRE_TENSOR_H
#define GRADWIRE_TENSOR_H

#include <gradwire/value.h>

#define GW_MAX_RANK 8
#define GW_MAX_TENSOR_BYTES (INT64_C(16) << 30)

/* The numbers cross the wire and never change. */
typedef enum gw_dtype {
    GW_F32 = 0,
    GW_F64 = 1,
    GW_I64 = 2,
    GW_I32 = 3,
    GW_U8 = 4,
    GW_F16 = 5,    /* IEEE binary16, in a uint16_t */
    GW_BF16 = 6,   /* the upper half of a float, in a uint16_t */
    GW_BOOLEAN = 7 /* one byte, which is true unless it is 0 */
} gw_dtype;

/* The bytes of one element, or 0 for a number that is no type. */
GW_API size_t gw_dtype_size(gw_dtype dtype);
/* "f32", "bool" and so on. Never NULL. */
GW_API const char *gw_dtype_name(gw_dtype dtype);

typedef struct gw_float_info {
    int bits;
    double epsilon; /* from 1 to the next number */
    double tiny;    /* the smallest normal number above 0 */
    double min, max;
} gw_float_info;

/* The limits of a floating-point type. Any other type is an error. */
GW_API gw_float_info gw_finfo(gw_scope *scope, gw_dtype dtype);

/* A borrowed row of sizes, strides or dimensions. */
typedef struct gw_shape {
    size_t rank;
    const int64_t *dims;
} gw_shape;

#define GW_SHAPE(...)                                                                              \
    ((gw_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]){__VA_ARGS__}})
#define GW_SCALAR_SHAPE ((gw_shape){0, NULL})

/* GW_F32 on failure. */
GW_API gw_dtype gw_dtype_of(gw_scope *scope, const gw_value *tensor);
/* The sizes live as long as the tensor. */
GW_API gw_shape gw_shape_of(gw_scope *scope, const gw_value *tensor);
/* How many elements apart the entries of each dimension lie. They live as long as the tensor. */
GW_API gw_shape gw_strides_of(gw_scope *scope, const gw_value *tensor);
/* The size of one dimension. Here and in the ops, a negative `dim` counts from the last. */
GW_API int64_t gw_size(gw_scope *scope, const gw_value *tensor, int dim);
/* The elements in row-major order, which must be of `dtype`. They are valid until the scope ends,
 * and later changes in place leave them as they are. A GPU's are copied here. */
GW_API const void *gw_tensor_data(gw_scope *scope, gw_value *tensor, gw_dtype dtype);

/* The same of a contiguous tensor on the CPU, for you to change in place. They are first copied if
 * a clone or a message shares them. They are the tensor's until you next pass it to the library. No
 * context records the change. */
GW_API void *gw_tensor_writable(gw_scope *scope, gw_value *tensor, gw_dtype dtype);

/* A dense or sparse tensor as text for people, in aligned rows. Of more than 1,000 elements it
 * shows the corners. Valid until the scope ends; "" on failure. The form may change. */
GW_API const char *gw_format(gw_scope *scope, gw_value *tensor);

/* A row-sparse tensor: all zeros, but for row indices[i], which is values[i]. `indices` is a GW_I64
 * vector, and repeats add up. It can be sent and be a gradient. For ops, make it dense.
 * Errors: an index outside the height shows when the indices are first read. */
GW_API gw_value *gw_sparse(gw_scope *scope, int64_t height, gw_value *indices, gw_value *values);

/* A table's gradient: a sparse tensor with any keys in place of indices. The keys are an integer
 * tensor of any shape or a list of strings, and `rows` has that shape and one more dimension. The
 * result has them flattened, and a height of GW_KEYED. It has no dense form. */
GW_API gw_value *gw_keyed(gw_scope *scope, gw_value *keys, gw_value *rows);
#define GW_KEYED (-1)
#define GW_MAX_KEY 1024 /* bytes of a string, which may also be GW_BYTES without a NUL */

/* The three parts, as they were given. */
GW_API int64_t gw_sparse_height(gw_scope *scope, const gw_value *sparse);
GW_API gw_value *gw_sparse_indices(gw_scope *scope, const gw_value *sparse);
GW_API gw_value *gw_sparse_values(gw_scope *scope, const gw_value *sparse);
/* The same tensor with each index once, in rising order, or each key in the order in which they
 * first come. No gradient passes through it. */
GW_API gw_value *gw_coalesce(gw_scope *scope, gw_value *sparse);
/* A sparse tensor with its zeros filled in, and no gradient. A dense one is returned as it is. */
GW_API gw_value *gw_to_dense(gw_scope *scope, gw_value *tensor);

/* A meta tensor has a type and a shape but no elements, and reading those is an error. It is what
 * factories and ops give in a scope opened with .meta, and what ops give for a meta operand. */
GW_API bool gw_is_meta(gw_scope *scope, const gw_value *tensor);

typedef struct gw_memory {
    int64_t bytes;      /* of the tensors that are alive */
    int64_t peak_bytes; /* the most so far */
} gw_memory;

/* What the tensors of a .meta scope and its children would take if they were real, with saved
 * values and gradients. A kernel's own working space is not counted. Any other scope is an error.
 */
GW_API gw_memory gw_meta_memory(gw_scope *scope);

#endif
