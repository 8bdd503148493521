/* Making and reading tensors. The arithmetic is in ops.h. */
#ifndef GRADWIRE_TENSOR_H
#define GRADWIRE_TENSOR_H

#include <gradwire/value.h>

#define GW_MAX_RANK 8
#define GW_MAX_TENSOR_BYTES (INT64_C(16) << 30)

/* The numbers cross the wire and never change. */
typedef enum gw_dtype { GW_F32 = 0, GW_F64 = 1, GW_I64 = 2, GW_I32 = 3, GW_U8 = 4 } gw_dtype;

/* A borrowed row of sizes. */
typedef struct gw_shape {
    size_t rank;
    const int64_t *dims;
} gw_shape;

#define GW_SHAPE(...)                                                                              \
    ((gw_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]){__VA_ARGS__}})
#define GW_SCALAR_SHAPE ((gw_shape){0, NULL})

/* Copies row-major elements. `data` is not read after the call returns. */
GW_API gw_value *gw_tensor_from(gw_scope *scope, gw_dtype dtype, gw_shape shape, const void *data);
GW_API gw_value *gw_zeros(gw_scope *scope, gw_dtype dtype, gw_shape shape);

GW_API gw_dtype gw_dtype_of(gw_scope *scope, const gw_value *tensor);
/* The sizes live as long as the tensor. */
GW_API gw_shape gw_shape_of(gw_scope *scope, const gw_value *tensor);
/* The size of one dimension. Here and in the ops, a negative `dim` counts from the last. */
GW_API int64_t gw_size(gw_scope *scope, const gw_value *tensor, int dim);
/* The elements in row-major order, which must be of `dtype`. Valid until the scope ends. */
GW_API const void *gw_tensor_data(gw_scope *scope, gw_value *tensor, gw_dtype dtype);

/* A row-sparse tensor: all zeros, but for row indices[i], which is values[i]. `indices` is a GW_I64
 * vector, and repeats add up. It can be sent, but no op takes one.
 * Errors: an index outside the height shows in gw_sparse_indices. */
GW_API gw_value *gw_sparse(gw_scope *scope, int64_t height, gw_value *indices, gw_value *values);
GW_API int64_t gw_sparse_height(gw_scope *scope, const gw_value *sparse);
GW_API gw_value *gw_sparse_indices(gw_scope *scope, const gw_value *sparse);
GW_API gw_value *gw_sparse_values(gw_scope *scope, const gw_value *sparse);

/* A stream of random numbers that depends on the seed alone, on every machine.
 * Ownership: the scope's. Threads: safe to share, but the order of draws then decides who gets
 * which numbers. */
typedef struct gw_generator gw_generator;
GW_API gw_generator *gw_generator_create(gw_scope *scope, uint64_t seed);

/* Floating-point elements spread evenly from `low` to `high`. */
GW_API gw_value *gw_uniform(gw_scope *scope, gw_generator *generator, gw_dtype dtype,
                            gw_shape shape, double low, double high);
/* The numbers from 0 to count - 1 in random order, as GW_I64. */
GW_API gw_value *gw_randperm(gw_scope *scope, gw_generator *generator, int64_t count);

#endif
