/* A reducer's arithmetic on the CPU, over bare elements of the collective's type. */
#pragma once

#include "client/collective/collective.h"
#include "kernels/cpu/kernels.h"

/* `out` may be either operand. */
static inline void gw_reduce_pair(const gw_collective *collective, size_t count, void *out,
                                  const void *a, const void *b)
{
    static const gw_op ops[] = {[GW_REDUCE_SUM] = GW_OP_add,
                                [GW_REDUCE_AVERAGE] = GW_OP_add,
                                [GW_REDUCE_PRODUCT] = GW_OP_mul,
                                [GW_REDUCE_MIN] = GW_OP_at_most,
                                [GW_REDUCE_MAX] = GW_OP_at_least};
    gw_dtype dtype = collective->gives[0]->layout.dtype;
    gw_cpu_combine(ops[collective->reducer], count, out, (gw_strand){(void *)a, 1, dtype},
                   (gw_strand){(void *)b, 1, dtype});
}

/* Once every rank's elements are in. */
static inline void gw_finish_reducing(const gw_collective *collective, size_t count, void *total)
{
    double size = (double)collective->group->size;
    if (collective->reducer == GW_REDUCE_AVERAGE)
        gw_cpu_combine(GW_OP_div, count, total,
                       (gw_strand){total, 1, collective->gives[0]->layout.dtype},
                       (gw_strand){&size, 0, GW_F64});
}
