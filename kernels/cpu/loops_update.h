/* The optimizers' loops, for one floating-point type. See loops.c. */

static bool TYPED(all_finite)(size_t count, const void *x)
{
    const T *in = x;
    int found = 0;
    for (size_t i = 0; i < count; i++)
        found |= in[i] * 0 != 0; /* NaN for both infinity and NaN */
    return !found;
}

static void TYPED(sgd)(const gw_update *update)
{
    const gw_optimizer_options *settings = update->settings;
    const size_t count = update->count;
    const T *gradient = update->gradient;
    const T *weights = update->weights;
    T *new_weights = update->new_weights;
    const T rate = (T)update->learning_rate;
    const T decay = (T)settings->weight_decay;
    if (settings->momentum == 0) {
        EACH (i, count)
            new_weights[i] = weights[i] - rate * (gradient[i] + decay * weights[i]);
        return;
    }
    T *velocity = update->slots[0];
    const T momentum = (T)settings->momentum;
    const T intake = update->step == 1 ? 1 : (T)(1 - settings->dampening);
    const T of_gradient = settings->nesterov ? 1 : 0;
    const T of_velocity = settings->nesterov ? momentum : 1;
    EACH (i, count) {
        T g = gradient[i] + decay * weights[i];
        T v = momentum * velocity[i] + intake * g;
        velocity[i] = v;
        new_weights[i] = weights[i] - rate * (of_gradient * g + of_velocity * v);
    }
}

static void TYPED(adam)(const gw_update *update)
{
    const gw_optimizer_options *settings = update->settings;
    const size_t count = update->count;
    const T *gradient = update->gradient;
    const T *weights = update->weights;
    T *new_weights = update->new_weights;
    T *mean = update->slots[0];
    T *square = update->slots[1];
    const T decay = (T)settings->weight_decay;
    const T keep1 = (T)settings->beta1;
    const T keep2 = (T)settings->beta2;
    const T take1 = (T)(1 - settings->beta1);
    const T take2 = (T)(1 - settings->beta2);
    /* The second bias correction moves into the rate and epsilon, which saves a division. */
    const double step = (double)update->step;
    const double correction = sqrt(1 - pow(settings->beta2, step));
    const T rate = (T)(update->learning_rate * correction / (1 - pow(settings->beta1, step)));
    const T epsilon = (T)(settings->epsilon * correction);
    EACH (i, count) {
        T g = gradient[i] + decay * weights[i];
        T m = keep1 * mean[i] + take1 * g;
        T v = keep2 * square[i] + take2 * g * g;
        mean[i] = m;
        square[i] = v;
        new_weights[i] = weights[i] - rate * m / (SQRT(v) + epsilon);
    }
}
