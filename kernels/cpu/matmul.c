#include "kernels/cpu/matrix.h"
#include "kernels/layers.h"

typedef struct products {
    const gw_tensor *a, *b;
    gw_layout whole; /* the result's, with any dimensions that vectors left out */
    gw_matrix out;   /* all of them, one above another */
    gw_product_mode mode;
    atomic_int status;
} products;

static void multiply_range(void *data, size_t first, size_t end)
{
    products *all = data;
    for (size_t i = first; i < end; i++) {
        gw_matrix a = gw_matrix_at(all->a, &all->whole, i);
        gw_multiply(gw_rows_of(all->out, i * a.rows, a.rows), all->mode, 1, a,
                    gw_matrix_at(all->b, &all->whole, i), &all->status);
    }
}

/* b has two dimensions or more. */
static void multiply(gw_scope *scope, gw_value *a, gw_value *b, gw_product_mode mode,
                     gw_tensor *out)
{
    products all = {.b = gw_as_matrices(scope, (gw_tensor *)b), .whole = out->layout, .mode = mode};
    if (!gw_ok(scope))
        return;
    if (all.b->layout.rank == 2) {
        a = gw_as_rows(scope, a); /* one large product is quicker than many */
    } else if (((gw_tensor *)a)->layout.rank == 1) {
        a = GW_RUN(unsqueeze, a, GW_INT_ARG(0));
        all.whole = all.b->layout;
    }
    if (!(all.a = gw_as_matrices(scope, (gw_tensor *)a)))
        return;
    gw_matrix first = gw_matrix_at(all.a, &all.whole, 0);
    size_t columns = (size_t)gw_last_size(&all.b->layout);
    all.out = gw_matrix_over(gw_elements(out), out->layout.dtype, out->count / columns, columns);
    gw_cpu_share_out(all.out.rows / first.rows, gw_product_cost(first.rows, first.columns, columns),
                     multiply_range, &all);
    gw_report_products(scope, all.status);
}

void gw_cpu_matmul(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_value *b = in->value[1];
    multiply(scope, in->value[0],
             gw_operand(in, 1)->rank == 1 ? GW_RUN(unsqueeze, b, GW_INT_ARG(1)) : b, GW_REPLACING,
             out);
}

void gw_cpu_linear(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    gw_value *bias = in->value[2];
    if (bias)
        gw_copy_into(scope, out, bias);
    multiply(scope, in->value[0], GW_RUN(t, in->value[1]), bias ? GW_ADDING : GW_REPLACING, out);
}
