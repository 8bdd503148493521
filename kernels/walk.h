/* How a MAP goes through its operands and its result together, whatever their strides. */
#pragma once

#include "kernels/dtype.h"
#include "kernels/op_table.h"

enum { GW_WALK_OUT = GW_MAX_MAP_ARGS, GW_WALK_STRANDS };

/* The dimensions go from the innermost out, and those that all the tensors allow are merged. */
typedef struct gw_walk {
    size_t rank;
    int64_t dims[GW_MAX_RANK];
    int64_t strides[GW_WALK_STRANDS][GW_MAX_RANK];
} gw_walk;

struct gw_tensor;

/* Any but the result may be NULL. */
void gw_walk_plan(gw_walk *walk, const struct gw_tensor *const tensors[GW_WALK_STRANDS]);

/* One in which no conversion rounds twice or overflows. */
static inline gw_dtype gw_type_for_copying(gw_dtype from, gw_dtype to)
{
    return gw_dtype_widened(gw_dtype_is_float(from) ? from : to);
}
