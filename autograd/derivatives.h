/* Each op's derivative, in terms of other ops. */
#pragma once

#include "kernels/ops.h"

/* The gradient of argument `which`, given the gradient of the result. */
typedef gw_value *gw_derivative(gw_scope *scope, gw_value *const *args, size_t which,
                                gw_value *gradient);

/* NULL for an op that has none. */
gw_derivative *gw_derivative_of(gw_op op);
