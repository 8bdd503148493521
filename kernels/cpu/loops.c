/* The build compiles this once for each GW_CPU_PATH, with that path's instruction set. It includes
 * the loops once for each type T, with TYPED(name) to tell them apart and TOTAL for T's member of
 * gw_total. */
#include "kernels/cpu/loops.h"

#include "base/array.h"
#include "kernels/scalar_math.h"

enum { LANES = 16, SUM_BLOCK = 1024, SUMMED_ROWS = 64 };

#define EACH(i, count) _Pragma("omp simd") for (size_t i = 0; i < (count); i++) /* NOLINT */

#define T float
#define TYPED(name) name##_f32
#define TOTAL real
#define IS_REAL 1
#include "kernels/cpu/loops_typed.h"

#define T double
#define TYPED(name) name##_f64
#define TOTAL real
#define IS_REAL 1
#include "kernels/cpu/loops_typed.h" /* NOLINT(readability-duplicate-include) */

#define T int64_t
#define TYPED(name) name##_i64
#define TOTAL integer
#define IS_REAL 0
#include "kernels/cpu/loops_typed.h" /* NOLINT(readability-duplicate-include) */

#define DEFINE_PATH(name)                                                                          \
    const gw_cpu_path gw_cpu_path_##name = {#name, &loops_f32, &loops_f64, &loops_i64};
#define DEFINE_EXPANDED_PATH(name) DEFINE_PATH(name)
DEFINE_EXPANDED_PATH(GW_CPU_PATH)
