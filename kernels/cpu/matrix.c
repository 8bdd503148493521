#include "kernels/cpu/matrix.h"

#include "kernels/layers.h"

#include <dnnl.h>

static bool is_row_major(const int64_t *dims, const int64_t *strides)
{
    return gw_lie_in_rows(dims[0], strides[0], dims[1], strides[1]);
}

gw_tensor *gw_as_matrices(gw_scope *scope, gw_tensor *tensor)
{
    if (!tensor)
        return NULL;
    const int64_t *dims = tensor->layout.dims + tensor->layout.rank - 2;
    const int64_t *strides = tensor->strides + tensor->layout.rank - 2;
    return is_row_major(dims, strides) || gw_lie_in_rows(dims[1], strides[1], dims[0], strides[0])
               ? tensor
               : gw_snapshot(scope, tensor);
}

gw_matrix gw_matrix_at(const gw_tensor *matrices, const gw_layout *whole, size_t index)
{
    const gw_layout *own = &matrices->layout;
    size_t place = 0;
    for (size_t back = 3; matrices->count && back <= own->rank; back++) {
        size_t size = (size_t)whole->dims[whole->rank - back];
        if (own->dims[own->rank - back] > 1)
            place += index % size * (size_t)matrices->strides[own->rank - back];
        index /= size;
    }
    const int64_t *dims = own->dims + own->rank - 2;
    const int64_t *strides = matrices->strides + own->rank - 2;
    gw_matrix m = gw_matrix_over(gw_element_at(matrices, place), own->dtype, (size_t)dims[0],
                                 (size_t)dims[1]);
    if (matrices->count && !is_row_major(dims, strides)) {
        m.row_stride = 1;
        m.column_stride = m.columns > 1 ? (size_t)strides[1] : m.rows;
    } else if (matrices->count && m.rows > 1) {
        m.row_stride = (size_t)strides[0];
    }
    return m;
}

static void add_product_of_doubles(gw_matrix out, double scale, gw_matrix a, gw_matrix b)
{
    for (size_t row = 0; row < out.rows; row++) {
        double *sums = gw_row_of(out, row);
        for (size_t k = 0; k < a.columns; k++) {
            double factor = scale * ((const double *)gw_row_of(a, row))[k * a.column_stride];
            const double *terms = gw_row_of(b, k);
            for (size_t column = 0; column < out.columns; column++)
                sums[column] += factor * terms[column * b.column_stride];
        }
    }
}

static bool is_flipped(gw_matrix m)
{
    return m.column_stride != 1 || m.row_stride < m.columns;
}

static dnnl_dim_t leading_stride(gw_matrix m)
{
    return (dnnl_dim_t)(is_flipped(m) ? m.column_stride : m.row_stride);
}

void gw_multiply(gw_matrix out, gw_product_mode mode, double scale, gw_matrix a, gw_matrix b,
                 atomic_int *status)
{
    if (!out.rows || !out.columns)
        return;
    if (out.dtype == GW_F64 || !a.columns) {
        for (size_t row = 0; row < out.rows && mode == GW_REPLACING; row++)
            gw_cpu_fill(out.dtype, out.columns, gw_row_of(out, row), 0);
        if (a.columns)
            add_product_of_doubles(out, scale, a, b);
        return;
    }
    bool has_team = gw_cpu_team_lend(gw_product_cost(out.rows, a.columns, out.columns));
    dnnl_status_t outcome = dnnl_sgemm(
        is_flipped(a) ? 'T' : 'N', is_flipped(b) ? 'T' : 'N', (dnnl_dim_t)out.rows,
        (dnnl_dim_t)out.columns, (dnnl_dim_t)a.columns, (float)scale, (const float *)a.first,
        leading_stride(a), (const float *)b.first, leading_stride(b), mode == GW_ADDING ? 1 : 0,
        (float *)out.first, (dnnl_dim_t)out.row_stride);
    gw_cpu_team_take_back(has_team);
    if (outcome != dnnl_success)
        *status = (int)outcome;
}

void gw_report_products(gw_scope *scope, int status)
{
    if (status != dnnl_success)
        gw_fail(scope, status == dnnl_out_of_memory ? GW_ERR_NO_MEMORY : GW_ERR_FAILED,
                "oneDNN failed with status %d", status);
}
