/* The optimizers that take each weight by itself, for the CPU and the GPU. Each includes this once
 * for each floating-point type T, with TYPED(name) to tell them apart and EACH for a loop. */

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): each has the state that its settings need */

#define READ_UPDATE                                                                                \
    __attribute__((unused)) const gw_optimizer_options *settings = update->settings;               \
    const T *gradient = (const T *)update->gradient;                                               \
    const T *weights = (const T *)update->weights;                                                 \
    T *new_weights = (T *)update->new_weights;                                                     \
    const T rate = (T)update->rate

GW_INLINE void TYPED(sgd)(size_t count, const gw_update *update)
{
    READ_UPDATE;
    const T decay = (T)update->decay;
    if (settings->momentum == 0) {
        EACH (i, count)
            new_weights[i] = weights[i] - rate * (gradient[i] + decay * weights[i]);
        return;
    }
    T *velocity = (T *)update->state[GW_STATE_SUM];
    const T momentum = (T)settings->momentum;
    const T intake = (T)update->intake;
    const T of_gradient = settings->nesterov ? 1 : 0;
    const T of_velocity = settings->nesterov ? momentum : 1;
    EACH (i, count) {
        T g = gradient[i] + decay * weights[i];
        T v = momentum * velocity[i] + intake * g;
        velocity[i] = v;
        new_weights[i] = weights[i] - rate * (of_gradient * g + of_velocity * v);
    }
}

/* Each flag of these is a constant where it is called, so that no loop has a branch. */

GW_INLINE void TYPED(adam_with)(size_t count, const gw_update *update, bool amsgrad)
{
    READ_UPDATE;
    T *mean = (T *)update->state[GW_STATE_SUM];
    T *square = (T *)update->state[GW_STATE_SQUARES];
    T *largest = (T *)update->state[GW_STATE_EXTRA];
    const T decay = (T)update->decay;
    const T kept = (T)update->kept;
    const T epsilon = (T)update->epsilon;
    const T keep1 = (T)settings->beta1;
    const T keep2 = (T)settings->beta2;
    const T take1 = (T)(1 - settings->beta1);
    const T take2 = (T)(1 - settings->beta2);
    EACH (i, count) {
        T g = gradient[i] + decay * weights[i];
        T m = keep1 * mean[i] + take1 * g;
        T v = keep2 * square[i] + take2 * g * g;
        mean[i] = m;
        square[i] = v;
        if (amsgrad)
            largest[i] = v = largest[i] > v ? largest[i] : v;
        new_weights[i] = kept * weights[i] - rate * m / (SQRT(v) + epsilon);
    }
}

GW_INLINE void TYPED(adam)(size_t count, const gw_update *update)
{
    if (update->settings->amsgrad)
        TYPED(adam_with)(count, update, true);
    else
        TYPED(adam_with)(count, update, false);
}

GW_INLINE void TYPED(rmsprop_with)(size_t count, const gw_update *update, bool centered,
                                   bool has_momentum)
{
    READ_UPDATE;
    T *velocity = (T *)update->state[GW_STATE_SUM];
    T *square = (T *)update->state[GW_STATE_SQUARES];
    T *mean = (T *)update->state[GW_STATE_EXTRA];
    const T decay = (T)update->decay;
    const T epsilon = (T)update->epsilon;
    const T momentum = (T)settings->momentum;
    const T keep = (T)settings->alpha;
    const T take = (T)(1 - settings->alpha);
    EACH (i, count) {
        T g = gradient[i] + decay * weights[i];
        T v = square[i] = keep * square[i] + take * g * g;
        if (centered) {
            T m = mean[i] = keep * mean[i] + take * g;
            v = v > m * m ? v - m * m : 0; /* rounding must not make it negative */
        }
        T direction = g / (SQRT(v) + epsilon);
        if (has_momentum)
            direction = velocity[i] = momentum * velocity[i] + direction;
        new_weights[i] = weights[i] - rate * direction;
    }
}

GW_INLINE void TYPED(rmsprop)(size_t count, const gw_update *update)
{
    bool has_momentum = update->settings->momentum != 0;
    if (update->settings->centered && has_momentum)
        TYPED(rmsprop_with)(count, update, true, true);
    else if (update->settings->centered)
        TYPED(rmsprop_with)(count, update, true, false);
    else if (has_momentum)
        TYPED(rmsprop_with)(count, update, false, true);
    else
        TYPED(rmsprop_with)(count, update, false, false);
}

GW_INLINE void TYPED(adagrad)(size_t count, const gw_update *update)
{
    READ_UPDATE;
    T *square = (T *)update->state[GW_STATE_SQUARES];
    const T decay = (T)update->decay;
    const T epsilon = (T)update->epsilon;
    EACH (i, count) {
        T g = gradient[i] + decay * weights[i];
        T s = square[i] += g * g;
        new_weights[i] = weights[i] - rate * g / (SQRT(s) + epsilon);
    }
}

GW_INLINE void TYPED(ftrl_with)(size_t count, const gw_update *update, bool takes_roots)
{
    READ_UPDATE;
    T *linear = (T *)update->state[GW_STATE_SUM];
    T *square = (T *)update->state[GW_STATE_SQUARES];
    const T power = (T)-settings->learning_rate_power;
    const T shrinkage = (T)(2 * settings->l2_shrinkage);
    const T l1 = (T)settings->l1;
    const T l2 = (T)(2 * settings->l2);
    const T beta = (T)settings->beta;
    EACH (i, count) {
        T g = gradient[i];
        T n = square[i] + g * g;
        T before = takes_roots ? SQRT(square[i]) : POW(square[i], power);
        T after = takes_roots ? SQRT(n) : POW(n, power);
        T z = linear[i] + g + weights[i] * (shrinkage - (after - before) / rate);
        T q = (after + beta) / rate + l2;
        linear[i] = z;
        square[i] = n;
        T shrunk = ((z > 0 ? l1 : -l1) - z) / q;
        new_weights[i] = ((ABS(z) > l1) & (q > 0)) ? shrunk : 0;
    }
}

GW_INLINE void TYPED(ftrl)(size_t count, const gw_update *update)
{
    if (update->settings->learning_rate_power == -0.5)
        TYPED(ftrl_with)(count, update, true);
    else
        TYPED(ftrl_with)(count, update, false);
}

#undef READ_UPDATE

/* NOLINTEND(clang-analyzer-core.NullDereference) */
