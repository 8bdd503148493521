/* The optimizers' loops that are the CPU's own, for one floating-point type. See loops.c. */

#include "kernels/update_loops.h"

static bool TYPED(all_finite)(size_t count, const void *x)
{
    const T *in = x;
    int found = 0;
    for (size_t i = 0; i < count; i++)
        found |= in[i] * 0 != 0; /* NaN for both infinity and NaN */
    return !found;
}

/* In f64 throughout, where no square of an f32 overflows. */
static double TYPED(sum_of_squares)(size_t count, const void *x)
{
    const T *in = x;
    double lanes[LANES] = {0};
    double total = 0;
    for (; count >= LANES; count -= LANES, in += LANES) {
        EACH (i, LANES)
            lanes[i] += (double)in[i] * (double)in[i];
    }
    for (size_t i = 0; i < LANES; i++)
        total += lanes[i] + (i < count ? (double)in[i] * (double)in[i] : 0);
    return total;
}

/* Of one row. */
static void TYPED(row_adagrad)(size_t count, const gw_update *update)
{
    const T *gradient = update->gradient;
    const T *weights = update->weights;
    T *new_weights = update->new_weights;
    T *square = update->state[GW_STATE_SQUARES];
    const T decay = (T)update->decay;
    double total = 0;
    ADD_UP(total, count, (gradient[i] + decay * weights[i]) * (gradient[i] + decay * weights[i]))
    *square += (T)(total / (double)count);
    const T row_rate = (T)update->rate / (SQRT(*square) + (T)update->epsilon);
    EACH (i, count)
        new_weights[i] = weights[i] - row_rate * (gradient[i] + decay * weights[i]);
}
