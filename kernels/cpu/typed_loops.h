/* The loops for one element type. loops.c includes this once for each, with REAL, TYPED, SQRT and
 * EXP defined. */

/* Inlined with constant steps, which gives the compiler a plain loop for each case. */
static inline __attribute__((always_inline)) void TYPED(combine)(gw_arithmetic kind, size_t count,
                                                                 REAL *out, const REAL *a,
                                                                 size_t a_step, const REAL *b,
                                                                 size_t b_step)
{
    switch (kind) {
    case GW_PLUS: /* NOLINT(bugprone-branch-clone): the check cannot see inside the pragmas */
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            out[i] = a[i * a_step] + b[i * b_step];
        break;
    case GW_MINUS:
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            out[i] = a[i * a_step] - b[i * b_step];
        break;
    case GW_TIMES:
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            out[i] = a[i * a_step] * b[i * b_step];
        break;
    case GW_OVER:
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            out[i] = a[i * a_step] / b[i * b_step];
        break;
    }
}

static void TYPED(arithmetic)(gw_arithmetic kind, size_t count, void *out, gw_run a, gw_run b)
{
    const REAL one_a = *(const REAL *)a.elements;
    const REAL one_b = *(const REAL *)b.elements;
    if (a.repeats && b.repeats)
        TYPED(combine)(kind, count, out, &one_a, 0, &one_b, 0);
    else if (a.repeats)
        TYPED(combine)(kind, count, out, &one_a, 0, b.elements, 1);
    else if (b.repeats)
        TYPED(combine)(kind, count, out, a.elements, 1, &one_b, 0);
    else
        TYPED(combine)(kind, count, out, a.elements, 1, b.elements, 1);
}

static void TYPED(fill)(size_t count, void *out, double number)
{
    for (size_t i = 0; i < count; i++)
        ((REAL *)out)[i] = (REAL)number;
}

static void TYPED(relu)(size_t count, void *out, const void *x)
{
    const REAL *in = x;
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        ((REAL *)out)[i] = in[i] < 0 ? 0 : in[i]; /* this way round, NaN stays */
}

static void TYPED(relu_backward)(size_t count, void *out, const void *gradient, const void *x)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        REAL passed = ((const REAL *)gradient)[i];
        ((REAL *)out)[i] = ((const REAL *)x)[i] <= 0 ? 0 : passed;
    }
}

/* Short blocks in lanes, then the blocks in double, so that rounding does not grow with length. */
static double TYPED(sum)(size_t count, const void *x)
{
    const REAL *in = x;
    double total = 0;
    size_t i = 0;
    while (count - i >= LANES) {
        REAL lanes[LANES] = {0};
        size_t end = i + (count - i < SUM_BLOCK ? count - i : SUM_BLOCK) / LANES * LANES;
        for (; i < end; i += LANES) {
#pragma omp simd
            for (size_t lane = 0; lane < LANES; lane++)
                lanes[lane] += in[i + lane];
        }
        for (size_t lane = 0; lane < LANES; lane++)
            total += lanes[lane];
    }
    for (; i < count; i++)
        total += in[i];
    return total;
}

static bool TYPED(all_finite)(size_t count, const void *x)
{
    const REAL *in = x;
    int found = 0;
    for (size_t i = 0; i < count; i++)
        found |= in[i] * 0 != 0; /* NaN for both infinity and NaN */
    return !found;
}

static double TYPED(cross_entropy)(size_t count, void *work, const void *logits, size_t label,
                                   double scale)
{
    const REAL *in = logits;
    REAL *out = work;
    REAL largest = in[0];
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < count; i++)
        largest = in[i] > largest ? in[i] : largest;
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = EXP(in[i] - largest);
    double total = TYPED(sum)(count, out);
    REAL factor = (REAL)(scale / total);
    TYPED(combine)(GW_TIMES, count, out, out, 1, &factor, 0);
    out[label] -= (REAL)scale;
    return log(total) - ((double)in[label] - largest);
}

static void TYPED(sgd)(const gw_update *update)
{
    const gw_optimizer_options *settings = update->settings;
    const size_t count = update->count;
    const REAL *gradient = update->gradient;
    const REAL *weights = update->weights;
    REAL *new_weights = update->new_weights;
    const REAL rate = (REAL)update->learning_rate;
    const REAL decay = (REAL)settings->weight_decay;
    if (settings->momentum == 0) {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            new_weights[i] = weights[i] - rate * (gradient[i] + decay * weights[i]);
        return;
    }
    REAL *velocity = update->slots[0];
    const REAL momentum = (REAL)settings->momentum;
    const REAL intake = update->step == 1 ? 1 : (REAL)(1 - settings->dampening);
    const REAL of_gradient = settings->nesterov ? 1 : 0;
    const REAL of_velocity = settings->nesterov ? momentum : 1;
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        REAL g = gradient[i] + decay * weights[i];
        REAL v = momentum * velocity[i] + intake * g;
        velocity[i] = v;
        new_weights[i] = weights[i] - rate * (of_gradient * g + of_velocity * v);
    }
}

static void TYPED(adam)(const gw_update *update)
{
    const gw_optimizer_options *settings = update->settings;
    const size_t count = update->count;
    const REAL *gradient = update->gradient;
    const REAL *weights = update->weights;
    REAL *new_weights = update->new_weights;
    REAL *mean = update->slots[0];
    REAL *square = update->slots[1];
    const REAL decay = (REAL)settings->weight_decay;
    const REAL keep1 = (REAL)settings->beta1;
    const REAL keep2 = (REAL)settings->beta2;
    const REAL take1 = (REAL)(1 - settings->beta1);
    const REAL take2 = (REAL)(1 - settings->beta2);
    /* The second bias correction moves into the rate and epsilon, which saves a division. */
    const double step = (double)update->step;
    const double correction = sqrt(1 - pow(settings->beta2, step));
    const REAL rate = (REAL)(update->learning_rate * correction / (1 - pow(settings->beta1, step)));
    const REAL epsilon = (REAL)(settings->epsilon * correction);
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        REAL g = gradient[i] + decay * weights[i];
        REAL m = keep1 * mean[i] + take1 * g;
        REAL v = keep2 * square[i] + take2 * g * g;
        mean[i] = m;
        square[i] = v;
        new_weights[i] = weights[i] - rate * m / (SQRT(v) + epsilon);
    }
}

static const gw_cpu_loops TYPED(loops) = {
    .arithmetic = TYPED(arithmetic),
    .fill = TYPED(fill),
    .relu = TYPED(relu),
    .relu_backward = TYPED(relu_backward),
    .sum = TYPED(sum),
    .all_finite = TYPED(all_finite),
    .cross_entropy = TYPED(cross_entropy),
    .sgd = TYPED(sgd),
    .adam = TYPED(adam),
};

#undef REAL
#undef TYPED
#undef SQRT
#undef EXP
