/* The GPU's side of each row of the op table: they plan launches of the bodies in `bodies`. */
#pragma once

#include "kernels/backend.h"
#include "kernels/cuda/gpu.h"

#define GW_DECLARE_KERNEL(name, ...) gw_kernel gw_cuda_##name;
GW_OPS(GW_SKIP, GW_SKIP, GW_DECLARE_KERNEL, GW_SKIP)
#undef GW_DECLARE_KERNEL

/* It does nothing with no items, or in a scope that has failed. */
void gw_cuda_launch(gw_scope *scope, gw_device device, gw_cuda_entry entry, const void *arguments,
                    size_t items, unsigned lanes);

/* The entry for the type that `dtype` is computed in. */
#define GW_CUDA_FOR(kernel, dtype)                                                                 \
    ((gw_cuda_entry)(GW_CUDA_##kernel##_f32 + (int)gw_dtype_widened(dtype)))

/* For an item of so many elements. */
static inline unsigned gw_cuda_lanes_for(size_t count)
{
    return count < 8 ? 1 : count <= 1024 ? GW_CUDA_WARP : GW_CUDA_BLOCK;
}

static inline void *gw_cuda_elements(const gw_tensor *tensor)
{
    return tensor ? gw_elements(tensor) : NULL;
}

/* Room that lasts as long as the scope. */
void *gw_cuda_scratch(gw_scope *scope, gw_device device, size_t size);

/* Fills one answer for each contiguous tensor of one GPU, and so waits for that. Of `asked`, only
 * the question and what it needs are set. */
void gw_cuda_survey(gw_scope *scope, gw_cuda_surveying *asked, const gw_tensor *const *tensors,
                    size_t count, double *answers);

/* As gw_cpu_check_indices. It waits for the GPU, where a bad index would be the end of it. */
bool gw_cuda_check_indices(gw_scope *scope, const gw_tensor *indices, size_t size,
                           const int64_t *excused, const char *what);

/* The softmax of each row of a contiguous x. */
void gw_cuda_share_rows(gw_scope *scope, const gw_tensor *x, gw_tensor *out,
                        gw_cuda_sharing sharing, size_t causal_rows);
