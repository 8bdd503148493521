/* The bodies of the kernels, for nvcc and for the tests' C compiler. The typed ones are included
 * once for each type T, with TYPED(name) to tell them apart and TOTAL for what T is summed in. */
#pragma once

#include "kernels/cuda/bodies/team.h"

/* The optimizers' loops are the CPU's, over one element. */
#define EACH(i, count) for (size_t i = 0; i < (count); i++) /* NOLINT */

#define T float
#define TYPED(name) name##_f32
#define IS_REAL 1
#include "kernels/cuda/bodies/typed.h"

#define T double
#define TYPED(name) name##_f64
#define IS_REAL 1
#include "kernels/cuda/bodies/typed.h" /* NOLINT(readability-duplicate-include) */

#define T int64_t
#define TYPED(name) name##_i64
#define IS_REAL 0
#include "kernels/cuda/bodies/typed.h" /* NOLINT(readability-duplicate-include) */

#include "kernels/cuda/bodies/untyped.h"
