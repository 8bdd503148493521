/* What a kind of device provides. */
#pragma once

#include "kernels/ops.h"
#include "kernels/update.h"

/* Fills `out`, which is new, and not empty unless the op has ALWAYS. Types and shapes have been
 * checked; the values of indices have not, because only the device can read them. */
typedef void gw_kernel(gw_scope *scope, const gw_operands *in, gw_tensor *out);

typedef struct gw_backend {
    /* Every MAP of the table, for any strides and types. `out` may be the first operand. */
    void (*map)(gw_op op, const gw_operands *in, gw_tensor *out);
    gw_kernel *kernels[GW_OP_COUNT]; /* for each KERNEL */
    /* These three take contiguous f32 or f64. */
    bool (*all_finite)(const gw_tensor *tensor);
    double (*sum_of_squares)(const gw_tensor *tensor);
    void (*update)(gw_dtype dtype, const gw_update *update);
} gw_backend;

extern const gw_backend gw_cpu_backend;

/* NULL for the meta device. */
const gw_backend *gw_backend_for(gw_device device);
