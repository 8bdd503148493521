#include "kernels/cpu/kernels.h"

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

static bool all_finite(const gw_tensor *tensor)
{
    return gw_loops_of(tensor)->all_finite(tensor->count, gw_elements(tensor));
}

static void apply_update(gw_dtype dtype, const gw_update *update)
{
#ifdef __x86_64__
    /* The moments of a weight whose gradient stays 0 decay into subnormal numbers, on which x86
     * is many times slower. They are too small to move any weight, so they become 0. */
    unsigned int mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
    const gw_cpu_loops *loops = gw_cpu_loops_for(dtype);
    (update->settings->algorithm == GW_ALGORITHM_ADAM ? loops->adam : loops->sgd)(update);
#ifdef __x86_64__
    _mm_setcsr(mode);
#endif
}

#define KERNEL_ROW(name, ...) [GW_OP_##name] = gw_cpu_##name,
const gw_backend gw_cpu_backend = {
    .map = gw_cpu_map,
    .kernels = {GW_OPS(GW_SKIP, GW_SKIP, KERNEL_ROW, GW_SKIP)},
    .all_finite = all_finite,
    .update = apply_update,
};
