/* Matrix products: oneDNN for f32, and a plain loop for f64, which oneDNN lacks. */
#include "base/text.h"
#include "base/thread.h"
#include "kernels/cpu/kernels.h"

#include <dlfcn.h>
#include <dnnl.h>

static void (*set_team_size)(int);
static int team_size;

static void find_openmp(void)
{
    /* Looked up, not linked, so that it is the very runtime that oneDNN was built against. */
    void *symbol = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
    memcpy(&set_team_size, &symbol, sizeof symbol);
    const char *setting = getenv("GRADWIRE_THREADS");
    int64_t threads = 0;
    team_size = setting && gw_text_to_int(setting, 1, 1024, &threads) ? (int)threads : 1;
}

/* OpenMP would otherwise give every serving thread a team as large as the machine. */
static void limit_this_threads_team(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_openmp);
    if (set_team_size)
        set_team_size(team_size);
}

static void multiply_doubles(const gw_tensor *a, bool flip_a, const gw_tensor *b, bool flip_b,
                             gw_tensor *out)
{
    size_t rows = (size_t)out->layout.dims[0];
    size_t columns = (size_t)out->layout.dims[1];
    size_t depth = (size_t)a->layout.dims[!flip_a];
    const double *left = gw_elements(a);
    const double *right = gw_elements(b);
    double *result = gw_elements(out);
    for (size_t row = 0; row < rows; row++) {
        for (size_t k = 0; k < depth; k++) {
            double factor = left[flip_a ? k * rows + row : row * depth + k];
            for (size_t column = 0; column < columns; column++)
                result[row * columns + column] +=
                    factor * right[flip_b ? column * depth + k : k * columns + column];
        }
    }
}

/* With `accumulate`, adds to what `out` holds. */
static void multiply(gw_scope *scope, const gw_operands *in, bool flip_a, bool flip_b,
                     bool accumulate, gw_tensor *out)
{
    const gw_tensor *a = in->tensor[0];
    const gw_tensor *b = in->tensor[1];
    int64_t depth = a->layout.dims[!flip_a];
    if (out->layout.dtype == GW_F64 || depth == 0) {
        if (!accumulate)
            memset(gw_elements(out), 0, out->buffer->size);
        if (depth)
            multiply_doubles(a, flip_a, b, flip_b, out);
        return;
    }
    limit_this_threads_team();
    dnnl_status_t status =
        dnnl_sgemm(flip_a ? 'T' : 'N', flip_b ? 'T' : 'N', out->layout.dims[0], out->layout.dims[1],
                   depth, 1, gw_elements(a), a->layout.dims[1], gw_elements(b), b->layout.dims[1],
                   accumulate ? 1 : 0, gw_elements(out), out->layout.dims[1]);
    if (status != dnnl_success)
        gw_fail(scope, status == dnnl_out_of_memory ? GW_ERR_NO_MEMORY : GW_ERR_FAILED,
                "oneDNN failed on %s and %s with status %d", GW_SHOW(&a->layout),
                GW_SHOW(&b->layout), (int)status);
}

void gw_cpu_matmul(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    multiply(scope, in, false, false, false, out);
}

void gw_cpu_gemm(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    multiply(scope, in, in->integer[2], in->integer[3], false, out);
}

void gw_cpu_linear(gw_scope *scope, const gw_operands *in, gw_tensor *out)
{
    const gw_tensor *bias = in->tensor[2];
    if (bias)
        gw_cpu_expand(scope, &(gw_operands){.tensor = {bias}}, out);
    multiply(scope, in, false, true, bias != NULL, out);
}
