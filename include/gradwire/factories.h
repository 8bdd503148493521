/* New tensors, on the scope's device. In a .meta scope they have no elements.
 *
 * Errors: a negative size is GW_ERR_INVALID, and a shape past the limits of tensor.h GW_ERR_LIMIT.
 * A number that an integer type cannot hold is converted as by gw_cast. */
#ifndef GRADWIRE_FACTORIES_H
#define GRADWIRE_FACTORIES_H

#include <gradwire/tensor.h>

/* Copies row-major elements. `data` is not read after the call returns. */
GW_API gw_value *gw_tensor_from(gw_scope *scope, gw_dtype dtype, gw_shape shape, const void *data);

/* The same with no copy, and so on the CPU. The library only reads the elements, which must be
 * aligned and stay as they are until `release` is called. That happens exactly once, even if this
 * fails, but on any thread and perhaps long after the scope has ended, so it must not wait or use
 * the library. */
GW_API gw_value *gw_tensor_lend(gw_scope *scope, gw_dtype dtype, gw_shape shape, const void *data,
                                void (*release)(void *owner), void *owner);

/* The elements are whatever the memory held, for you to fill in place. */
GW_API gw_value *gw_empty(gw_scope *scope, gw_dtype dtype, gw_shape shape);
/* All 0, all 1, and all `number`. */
GW_API gw_value *gw_zeros(gw_scope *scope, gw_dtype dtype, gw_shape shape);
GW_API gw_value *gw_ones(gw_scope *scope, gw_dtype dtype, gw_shape shape);
GW_API gw_value *gw_full(gw_scope *scope, gw_dtype dtype, gw_shape shape, double number);
/* Ones on the main diagonal, and zeros elsewhere. */
GW_API gw_value *gw_eye(gw_scope *scope, gw_dtype dtype, int64_t rows, int64_t columns);

/* start, start + step and so on, short of `stop`. The step must lead from one toward the other. */
GW_API gw_value *gw_arange(gw_scope *scope, gw_dtype dtype, double start, double stop, double step);
/* `count` evenly spaced numbers, with both ends among them. */
GW_API gw_value *gw_linspace(gw_scope *scope, gw_dtype dtype, double first, double last,
                             int64_t count);
/* `base` to the power of each of those. */
GW_API gw_value *gw_logspace(gw_scope *scope, gw_dtype dtype, double first, double last,
                             int64_t count, double base);

/* A stream of random numbers that depends on the seed alone, on every machine. It is not PyTorch's.
 * Ownership: the scope's. Threads: safe to share, but the order of draws then decides who gets
 * which numbers. */
typedef struct gw_generator gw_generator;
GW_API gw_generator *gw_generator_create(gw_scope *scope, uint64_t seed);

/* Floating-point elements spread evenly from 0 up to, but not including, 1. */
GW_API gw_value *gw_rand(gw_scope *scope, gw_generator *generator, gw_dtype dtype, gw_shape shape);
/* The same from `low` to `high`, which rounding may reach. */
GW_API gw_value *gw_uniform(gw_scope *scope, gw_generator *generator, gw_dtype dtype,
                            gw_shape shape, double low, double high);
/* Normal, with mean 0 and deviation 1. The last bit depends on the C library's log and cos. */
GW_API gw_value *gw_randn(gw_scope *scope, gw_generator *generator, gw_dtype dtype, gw_shape shape);
/* GW_I64 elements from `low` up to, but not including, `high`. */
GW_API gw_value *gw_randint(gw_scope *scope, gw_generator *generator, gw_shape shape, int64_t low,
                            int64_t high);
/* The numbers from 0 to count - 1 in random order, as GW_I64. */
GW_API gw_value *gw_randperm(gw_scope *scope, gw_generator *generator, int64_t count);

#endif
