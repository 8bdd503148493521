/* Runs an optimizer's loop over the rows of a gradient. */
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/subnormals.h"
#include "kernels/cpu/team.h"

enum { COST_A_WEIGHT = 3 };

typedef struct job {
    const gw_update *update;
    gw_update_loop *loop;
    size_t element_size;
    bool is_by_rows; /* or else a range is of elements */
} job;

/* `at` is in the weights, and `gradient_at` in the gradient. */
static void run_stretch(const job *all, size_t at, size_t gradient_at, size_t count)
{
    gw_update part = *all->update;
    size_t size = all->element_size;
    size_t state_at = part.settings->algorithm == GW_ALGORITHM_ROW_ADAGRAD ? at / count : at;
    part.gradient = (const char *)part.gradient + gradient_at * size;
    part.weights = (const char *)part.weights + at * size;
    part.new_weights = (char *)part.new_weights + at * size;
    for (size_t i = 0; i < GW_STATE_KINDS; i++)
        part.state[i] = part.state[i] ? (char *)part.state[i] + state_at * size : NULL;
    all->loop(count, &part);
}

static void run_range(void *data, size_t first, size_t end)
{
    const job *all = data;
    const int64_t *indices = all->update->indices;
    size_t width = all->update->width;
    unsigned mode = gw_flush_subnormals();
    if (!all->is_by_rows)
        run_stretch(all, first, first, end - first);
    for (size_t row = first; all->is_by_rows && row < end; row++)
        run_stretch(all, (indices ? (size_t)indices[row] : row) * width, row * width, width);
    gw_restore_subnormals(mode);
}

void gw_cpu_update(gw_scope *scope, const gw_layout *gradient, const gw_update *update)
{
    (void)scope;
    gw_dtype dtype = gradient->dtype;
    gw_algorithm algorithm = update->settings->algorithm;
    job all = {update, gw_cpu_loops_for(dtype)->updates[algorithm], gw_dtype_size(dtype),
               .is_by_rows = update->indices || algorithm == GW_ALGORITHM_ROW_ADAGRAD};
    if (all.is_by_rows)
        gw_cpu_share_out(update->rows, update->width * COST_A_WEIGHT, run_range, &all);
    else
        gw_cpu_share_out(update->rows * update->width, COST_A_WEIGHT, run_range, &all);
}
