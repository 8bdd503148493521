/* Kernels that pick entries along one dimension, and those that put their gradients back. */
#include "kernels/cpu/kernels.h"
#include "kernels/shapes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

bool gw_cpu_check_indices(gw_scope *scope, const gw_tensor *indices, size_t size, const char *what)
{
    const int64_t *index = gw_elements(indices);
    for (size_t i = 0; i < indices->count; i++) {
        if ((uint64_t)index[i] >= size)
            return gw_fail(scope, GW_ERR_INVALID,
                           "%s %" PRId64 " at position %zu is not from 0 to %" PRId64, what,
                           index[i], i, (int64_t)size - 1);
    }
    return true;
}

static void copy(gw_tensor *to, size_t to_index, const gw_tensor *from, size_t from_index,
                 size_t count)
{
    memcpy(gw_element_at(to, to_index), gw_element_at(from, from_index),
           count * gw_dtype_size(to->layout.dtype));
}

void gw_cpu_slice(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    gw_axis_view whole = gw_view_around(&in->tensor[0]->layout, in->integer[1]);
    size_t start = (size_t)gw_slice_bound(in->integer[2], (int64_t)whole.size);
    size_t length = out->count / whole.outer;
    for (size_t i = 0; i < whole.outer; i++)
        copy(out, i * length, in->tensor[0], (i * whole.size + start) * whole.inner, length);
}

void gw_cpu_slice_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    gw_axis_view whole = gw_view_around(&out->layout, in->integer[1]);
    size_t start = (size_t)gw_slice_bound(in->integer[2], (int64_t)whole.size);
    size_t length = in->tensor[0]->count / whole.outer;
    memset(gw_elements(out), 0, out->buffer->size);
    for (size_t i = 0; i < whole.outer; i++)
        copy(out, (i * whole.size + start) * whole.inner, in->tensor[0], i * length, length);
}

void gw_cpu_index_select(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_axis_view whole = gw_view_around(&in->tensor[0]->layout, in->integer[1]);
    const int64_t *index = gw_elements(in->tensor[2]);
    size_t count = in->tensor[2]->count;
    if (!gw_cpu_check_indices(scope, in->tensor[2], whole.size, "index"))
        return;
    for (size_t i = 0; i < whole.outer; i++) {
        for (size_t k = 0; k < count; k++)
            copy(out, (i * count + k) * whole.inner, in->tensor[0],
                 (i * whole.size + (size_t)index[k]) * whole.inner, whole.inner);
    }
}

void gw_cpu_index_select_backward(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_axis_view whole = gw_view_around(&out->layout, in->integer[1]);
    const int64_t *index = gw_elements(in->tensor[2]);
    size_t count = in->tensor[2]->count;
    if (!gw_cpu_check_indices(scope, in->tensor[2], whole.size, "index"))
        return;
    memset(gw_elements(out), 0, out->buffer->size);
    for (size_t i = 0; i < whole.outer; i++) {
        for (size_t k = 0; k < count; k++) {
            void *total = gw_element_at(out, (i * whole.size + (size_t)index[k]) * whole.inner);
            const void *more = gw_element_at(in->tensor[0], (i * count + k) * whole.inner);
            gw_loops_of(out)->arithmetic(GW_PLUS, whole.inner, total, (gw_run){total, false},
                                         (gw_run){more, false});
        }
    }
}

static bool is_larger(const gw_tensor *x, size_t candidate, size_t best)
{
    if (!gw_dtype_is_float(x->layout.dtype))
        return gw_element_as_int(x, candidate) > gw_element_as_int(x, best);
    double a = gw_element_as_float(x, candidate);
    double b = gw_element_as_float(x, best);
    return a > b || (isnan(a) && !isnan(b));
}

void gw_cpu_argmax(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    gw_axis_view view = gw_view_around(&in->tensor[0]->layout, in->integer[1]);
    for (size_t i = 0; i < out->count; i++) {
        size_t first = i / view.inner * view.size * view.inner + i % view.inner;
        size_t best = 0;
        for (size_t k = 1; k < view.size; k++) {
            if (is_larger(in->tensor[0], first + k * view.inner, first + best * view.inner))
                best = k;
        }
        ((int64_t *)gw_elements(out))[i] = (int64_t)best;
    }
}
