/* Matrix products: oneDNN for f32, and a plain loop for f64, which oneDNN lacks. */
#pragma once

#include "kernels/cpu/kernels.h"

/* Of f32 or f64. One of the strides is 1. */
typedef struct gw_matrix {
    char *first;
    size_t rows, columns;
    size_t row_stride, column_stride;
    gw_dtype dtype;
} gw_matrix;

/* The tensor, or a copy if its last two dimensions do not lie as a product needs them to. */
gw_tensor *gw_as_matrices(gw_scope *scope, gw_tensor *tensor);

/* The one that broadcasting puts at place `index` among the matrices of `whole`. */
gw_matrix gw_matrix_at(const gw_tensor *matrices, const gw_layout *whole, size_t index);

static inline gw_matrix gw_matrix_over(void *first, gw_dtype dtype, size_t rows, size_t columns)
{
    return (gw_matrix){first, rows, columns, columns, 1, dtype};
}

static inline gw_matrix gw_transposed(gw_matrix m)
{
    return (gw_matrix){m.first, m.columns, m.rows, m.column_stride, m.row_stride, m.dtype};
}

static inline void *gw_row_of(gw_matrix m, size_t row)
{
    return m.first + row * m.row_stride * gw_dtype_size(m.dtype);
}

static inline gw_matrix gw_rows_of(gw_matrix m, size_t first, size_t count)
{
    m.first = gw_row_of(m, first);
    m.rows = count;
    return m;
}

typedef enum gw_product_mode { GW_REPLACING, GW_ADDING } gw_product_mode;

/* scale * a * b goes to `out`, which is row-major. A failure is left in `status`, which several
 * threads may share. */
void gw_multiply(gw_matrix out, gw_product_mode mode, double scale, gw_matrix a, gw_matrix b,
                 atomic_int *status);
void gw_report_products(gw_scope *scope, int status);

/* As gw_cpu_share_out counts it. */
static inline size_t gw_product_cost(size_t rows, size_t depth, size_t columns)
{
    return rows * columns / 8 * depth + 2000;
}
