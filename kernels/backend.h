/* What a kind of device provides. */
#pragma once

#include "kernels/ops.h"
#include "kernels/update.h"

/* Fills `out`, which is new, and not empty unless the op has ALWAYS. Types and shapes have been
 * checked; the values of indices have not, because only the device can read them. */
typedef void gw_kernel(gw_scope *scope, const gw_operands *in, gw_tensor *out);

typedef struct gw_backend {
    /* Every MAP of the table, for any strides and types. `out` may be the first operand. */
    void (*map)(gw_scope *scope, gw_op op, const gw_operands *in, gw_tensor *out);
    gw_kernel *kernels[GW_OP_COUNT]; /* for each KERNEL */
    /* These three take contiguous tensors, of f32 or f64 but for the second. */
    bool (*all_finite)(gw_scope *scope, const gw_tensor *tensor);
    void (*sums_of_squares)(gw_scope *scope, const gw_tensor *const *tensors, size_t count,
                            double *sums);
    void (*update)(gw_scope *scope, const gw_layout *gradient, const gw_update *update);
} gw_backend;

extern const gw_backend gw_cpu_backend, gw_cuda_backend;

/* The device is not meta. */
static inline const gw_backend *gw_backend_for(gw_device device)
{
    return gw_is_gpu(device) ? &gw_cuda_backend : &gw_cpu_backend;
}

static inline bool gw_all_finite(gw_scope *scope, const gw_tensor *tensor)
{
    return gw_backend_for(tensor->layout.device)->all_finite(scope, tensor);
}

/* For each of some floating-point tensors, in the scope's memory. Neighbours on one GPU cost one
 * wait for it. NULL on failure. */
const double *gw_sums_of_squares(gw_scope *scope, gw_args tensors);
