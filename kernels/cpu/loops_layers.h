/* The layers' loops, for one floating-point type. See loops.c. */

static void TYPED(add_scaled)(size_t count, void *total, const void *x, double factor)
{
    EACH (i, count)
        ((T *)total)[i] += (T)factor * ((const T *)x)[i];
}

static void TYPED(dropout)(size_t count, void *out, const void *x, double probability,
                           uint64_t seed, size_t first_index)
{
    const T scale = probability < 1 ? (T)(1 / (1 - probability)) : 0;
    uint32_t index = (uint32_t)first_index;
    for (size_t i = 0; i < count; i++, index++)
        ((T *)out)[i] = ((const T *)x)[i] * (gw_is_dropped(seed, index, probability) ? 0 : scale);
}

/* It passes over NaN. */
GW_INLINE T TYPED(largest)(size_t count, const T *x)
{
    T lanes[LANES];
    size_t start = 0;
    EACH (lane, LANES)
        lanes[lane] = -INFINITY;
    for (; count - start >= LANES; start += LANES) {
        EACH (lane, LANES)
            lanes[lane] = x[start + lane] > lanes[lane] ? x[start + lane] : lanes[lane];
    }
    for (size_t half = LANES / 2; half; half /= 2) {
        for (size_t lane = 0; lane < half; lane++)
            lanes[lane] = lanes[lane + half] > lanes[lane] ? lanes[lane + half] : lanes[lane];
    }
    T largest = lanes[0];
    for (; start < count; start++)
        largest = x[start] > largest ? x[start] : largest;
    return largest;
}

/* Writes exp(x - shift), and returns their sum. */
GW_INLINE double TYPED(exponentiate)(size_t count, T *out, const T *x, T shift)
{
    EACH (i, count)
        out[i] = DECAY(x[i] - shift);
    return TYPED(sum)(count, out).real;
}

GW_INLINE void TYPED(scale)(size_t count, T *x, double factor)
{
    EACH (i, count)
        x[i] *= (T)factor;
}

static void TYPED(softmax)(size_t count, void *out, const void *x, double scale)
{
    TYPED(scale)(count, out, scale / TYPED(exponentiate)(count, out, x, TYPED(largest)(count, x)));
}

static void TYPED(softmax_or_zeros)(size_t count, void *x)
{
    const T largest = TYPED(largest)(count, x);
    double total = TYPED(exponentiate)(count, x, x, largest == -INFINITY ? 0 : largest);
    TYPED(scale)(count, x, total == 0 ? 0 : 1 / total);
}

static void TYPED(log_softmax)(size_t count, void *out, const void *x)
{
    const T largest = TYPED(largest)(count, x);
    const T shift = (T)log(TYPED(exponentiate)(count, out, x, largest));
    EACH (i, count)
        ((T *)out)[i] = ((const T *)x)[i] - largest - shift;
}

static double TYPED(row_loss)(size_t count, const void *logits, size_t label)
{
    const T *x = logits;
    const T largest = TYPED(largest)(count, x);
    T shares[SUM_BLOCK];
    double total = 0;
    for (size_t done = 0; done < count; done += SUM_BLOCK)
        total +=
            TYPED(exponentiate)(gw_smaller(SUM_BLOCK, count - done), shares, x + done, largest);
    return log(total) - ((double)x[label] - largest);
}

static void TYPED(softmax_backward)(size_t count, void *out, const void *gradient,
                                    const void *softmax)
{
    const T *g = gradient;
    const T *shares = softmax;
    double mean = 0;
    ADD_UP(mean, count, g[i] * shares[i])
    EACH (i, count)
        ((T *)out)[i] = shares[i] * (g[i] - (T)mean);
}

/* Gives the mean, and returns 1 over the deviation. */
GW_INLINE T TYPED(moments)(size_t count, const T *x, double epsilon, T *mean)
{
    const T centre = *mean = (T)(TYPED(sum)(count, x).real / (double)count);
    double squares = 0;
    ADD_UP(squares, count, (x[i] - centre) * (x[i] - centre))
    return (T)(1 / sqrt(squares / (double)count + epsilon));
}

static void TYPED(layer_norm)(size_t count, void *out, const void *x, const void *weight,
                              const void *bias, double epsilon)
{
    T mean;
    const T scale = TYPED(moments)(count, x, epsilon, &mean);
    EACH (i, count)
        ((T *)out)[i] = (((const T *)x)[i] - mean) * scale;
    if (weight)
        TYPED(mul)(count, out, out, weight, weight);
    if (bias)
        TYPED(add)(count, out, out, bias, bias);
}

static void TYPED(layer_norm_backward)(size_t count, void *out, const void *x, const void *weight,
                                       const void *gradient, double epsilon)
{
    const T *in = x;
    const T *g = weight ? out : gradient;
    T mean;
    const T scale = TYPED(moments)(count, in, epsilon, &mean);
    if (weight)
        TYPED(mul)(count, out, gradient, weight, weight);
    double along = 0;
    ADD_UP(along, count, g[i] * (in[i] - mean))
    const T level = (T)(TYPED(sum)(count, g).real / (double)count);
    const T slope = (T)(along / (double)count) * scale * scale;
    EACH (i, count)
        ((T *)out)[i] = (g[i] - level - (in[i] - mean) * slope) * scale;
}
