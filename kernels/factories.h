/* Tensors whose elements are a function of their index. */
#pragma once

#include "kernels/tensor.h"

#include <gradwire/factories.h>

/* For the CPU to fill, so that every device gets the same numbers. `name` is for the errors. */
gw_tensor *gw_factory_create(gw_scope *scope, const char *name, gw_dtype dtype, gw_shape shape);

/* These two take that, which may be NULL or meta, and return it on the scope's device. */
gw_value *gw_factory_finish(gw_scope *scope, gw_tensor *filled);
typedef double gw_element_maker(const void *recipe, size_t index);
gw_value *gw_generate(gw_scope *scope, gw_tensor *tensor, gw_element_maker *make,
                      const void *recipe);

/* Takes one draw, of 63 bits. */
int64_t gw_generator_draw(gw_scope *scope, gw_generator *generator);

/* Passes over so many draws, and gives how many it had made before. */
uint64_t gw_generator_skip(gw_generator *generator, uint64_t count);
