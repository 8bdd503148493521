/* The CPU's kernel for each row of the op table. */
#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/loops.h"

#define GW_DECLARE_KERNEL(name, signature, rule) gw_kernel gw_cpu_##name;
GW_OPS(GW_DECLARE_KERNEL)
#undef GW_DECLARE_KERNEL

/* These only relabel their operand's elements. */
#define gw_cpu_reshape NULL

static inline void *gw_element_at(const gw_tensor *tensor, size_t index)
{
    return tensor->buffer->bytes + index * gw_dtype_size(tensor->layout.dtype);
}

static inline const gw_cpu_loops *gw_loops_of(const gw_tensor *tensor)
{
    return gw_cpu_loops_for(tensor->layout.dtype);
}

/* Fails the scope unless each of `indices` is from 0 to size - 1. `what` is for the message. */
bool gw_cpu_check_indices(gw_scope *scope, const gw_tensor *indices, size_t size, const char *what);
