#include "kernels/cpu/kernels.h"

static bool all_finite(gw_scope *scope, const gw_tensor *tensor)
{
    (void)scope;
    return gw_loops_of(tensor)->all_finite(tensor->count, gw_elements(tensor));
}

static void sums_of_squares(gw_scope *scope, const gw_tensor *const *tensors, size_t count,
                            double *sums)
{
    for (size_t i = 0; i < count; i++) {
        gw_scope one;
        gw_scope_init_child(&one, scope);
        const gw_tensor *wide =
            gw_converted(&one, tensors[i], gw_dtype_widened(tensors[i]->layout.dtype));
        sums[i] = wide ? gw_loops_of(wide)->sum_of_squares(wide->count, gw_elements(wide)) : 0;
        gw_scope_leave_child(&one, scope, NULL);
    }
}

#define KERNEL_ROW(name, ...) [GW_OP_##name] = gw_cpu_##name,
const gw_backend gw_cpu_backend = {
    .map = gw_cpu_map,
    .kernels = {GW_OPS(GW_SKIP, GW_SKIP, KERNEL_ROW, GW_SKIP)},
    .all_finite = all_finite,
    .sums_of_squares = sums_of_squares,
    .update = gw_cpu_update,
};
