/* The CPU's kernel for each row of the op table. */
#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/team.h"

#define GW_DECLARE_KERNEL(name, ...) gw_kernel gw_cpu_##name;
GW_OPS(GW_SKIP, GW_SKIP, GW_DECLARE_KERNEL, GW_SKIP)
#undef GW_DECLARE_KERNEL

void gw_cpu_map(gw_scope *scope, gw_op op, const gw_operands *in, gw_tensor *out);
/* A MAP of two operands over a row of bare elements, on this thread. `out` may be either. */
void gw_cpu_combine(gw_op op, size_t count, void *out, gw_strand a, gw_strand b);

/* What the threads of a kernel share. */
typedef struct gw_cpu_job {
    const gw_operands *in;
    gw_tensor *out;
    const gw_cpu_loops *loops; /* for the first operand */
    gw_axis_view axis;
} gw_cpu_job;

/* So many elements past the first. NULL for no tensor. */
static inline void *gw_element_at(const gw_tensor *tensor, size_t index)
{
    return tensor ? (char *)gw_elements(tensor) + index * gw_dtype_size(tensor->layout.dtype)
                  : NULL;
}

static inline const gw_cpu_loops *gw_loops_of(const gw_tensor *tensor)
{
    return gw_cpu_loops_for(tensor->layout.dtype);
}

/* Around that dimension of the first operand. */
static inline gw_cpu_job gw_cpu_job_along(const gw_operands *in, gw_tensor *out, int64_t dim)
{
    return (gw_cpu_job){in, out, gw_loops_of(in->tensor[0]),
                        gw_view_around(gw_operand(in, 0), dim)};
}

/* Sets `count` elements of a wide type. */
static inline void gw_cpu_fill(gw_dtype dtype, size_t count, void *out, double number)
{
    gw_cpu_loops_for(dtype)->load(count, out, (gw_strand){&number, 0, GW_F64});
}

/* Fails the scope unless each of `indices` is from 0 to size - 1, or is `excused`, if that is not
 * NULL. `what` is for the message. */
bool gw_cpu_check_indices(gw_scope *scope, const gw_tensor *indices, size_t size,
                          const int64_t *excused, const char *what);

/* The same unless they cut so many indices into bags. */
bool gw_cpu_check_offsets(gw_scope *scope, const gw_tensor *offsets, size_t count);

void gw_cpu_update(gw_scope *scope, const gw_layout *gradient, const gw_update *update);
