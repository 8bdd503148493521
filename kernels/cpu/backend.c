#include "kernels/cpu/kernels.h"

static bool all_finite(const gw_tensor *tensor)
{
    return gw_loops_of(tensor)->all_finite(tensor->count, gw_elements(tensor));
}

static double sum_of_squares(const gw_tensor *tensor)
{
    return gw_loops_of(tensor)->sum_of_squares(tensor->count, gw_elements(tensor));
}

#define KERNEL_ROW(name, ...) [GW_OP_##name] = gw_cpu_##name,
const gw_backend gw_cpu_backend = {
    .map = gw_cpu_map,
    .kernels = {GW_OPS(GW_SKIP, GW_SKIP, KERNEL_ROW, GW_SKIP)},
    .all_finite = all_finite,
    .sum_of_squares = sum_of_squares,
    .update = gw_cpu_update,
};
