#include "train/optimizer.h"

#include "kernels/backend.h"
#include "kernels/device.h"
#include "kernels/sparse.h"

#include <math.h>
#include <string.h>

bool gw_check_first_weights(gw_scope *scope, const gw_tensor *weights)
{
    if (weights && !((weights->layout.dtype == GW_F32 || weights->layout.dtype == GW_F64) &&
                     gw_has_elements(weights) && gw_all_finite(scope, weights)))
        gw_fail(scope, GW_ERR_INVALID, "the first weights, %s, must be finite f32 or f64",
                GW_SHOW(&weights->layout));
    return gw_ok(scope);
}

static bool is_adam(gw_algorithm algorithm)
{
    return algorithm == GW_ALGORITHM_ADAM || algorithm == GW_ALGORITHM_ADAMW ||
           algorithm == GW_ALGORITHM_SPARSE_ADAM;
}

static bool is_adagrad(gw_algorithm algorithm)
{
    return algorithm == GW_ALGORITHM_ADAGRAD || algorithm == GW_ALGORITHM_ROW_ADAGRAD;
}

static bool needs(const gw_optimizer_options *settings, gw_state_kind kind)
{
    if (kind == GW_STATE_SUM)
        return settings->momentum != 0 || is_adam(settings->algorithm) ||
               settings->algorithm == GW_ALGORITHM_FTRL;
    if (kind == GW_STATE_SQUARES)
        return settings->algorithm != GW_ALGORITHM_SGD;
    return settings->amsgrad || settings->centered;
}

size_t gw_state_width(const gw_optimizer_options *settings, gw_state_kind kind, size_t width)
{
    if (!needs(settings, kind))
        return 0;
    return settings->algorithm == GW_ALGORITHM_ROW_ADAGRAD ? 1 : width;
}

double gw_first_state(const gw_optimizer_options *settings, gw_state_kind kind)
{
    return kind == GW_STATE_SQUARES ? settings->initial_accumulator : 0;
}

static gw_buffer *filled(gw_scope *scope, const gw_layout *layout, double number)
{
    gw_scope filling;
    gw_scope_init(&filling, NULL, NULL); /* with none of the caller's modes */
    gw_tensor *tensor = gw_tensor_create(&filling, layout);
    gw_buffer *buffer = tensor && gw_copy_into(&filling, tensor, gw_float(&filling, number))
                            ? gw_object_retain(tensor->buffer)
                            : NULL;
    gw_scope_leave_child(&filling, scope, NULL);
    return buffer;
}

gw_layout gw_state_layout(const gw_optimizer_options *settings, const gw_layout *weights)
{
    gw_layout layout = *weights;
    if (settings->algorithm == GW_ALGORITHM_ROW_ADAGRAD)
        layout.rank = gw_smaller(layout.rank, 1);
    return layout;
}

bool gw_optimizer_state_fill(gw_scope *scope, gw_optimizer_state *state, const gw_layout *weights)
{
    const gw_optimizer_options *settings = &state->settings;
    gw_layout layout = gw_state_layout(settings, weights);
    for (gw_state_kind kind = 0; kind < GW_STATE_KINDS && gw_ok(scope); kind++) {
        if (needs(settings, kind) && !state->buffers[kind])
            state->buffers[kind] = filled(scope, &layout, gw_first_state(settings, kind));
    }
    return gw_ok(scope);
}

void gw_optimizer_state_clear(gw_optimizer_state *state)
{
    for (size_t i = 0; i < GW_STATE_KINDS; i++)
        gw_object_release(state->buffers[i]);
    *state = (gw_optimizer_state){0};
}

static const gw_tensor *values_of(gw_scope *scope, const gw_value *gradient)
{
    return gw_as_real(scope, gw_kind_of(gradient) == GW_SPARSE ? gw_sparse_values(scope, gradient)
                                                               : gradient);
}

gw_value *gw_gradient_for_update(gw_scope *scope, gw_value *gradient, const gw_layout *weights)
{
    gw_layout layout;
    if (!values_of(scope, gradient) || !gw_layout_of(scope, gradient, &layout))
        return NULL;
    if (!gw_layout_equal(weights, &layout))
        return gw_fail(scope, GW_ERR_INVALID, "it is %s, but its gradient is %s", GW_SHOW(weights),
                       GW_SHOW(&layout));
    gradient = gradient->kind == GW_SPARSE && !gw_is_keyed(gradient) ? gw_coalesce(scope, gradient)
                                                                     : gradient;
    const gw_tensor *values = values_of(scope, gradient);
    if (values && !gw_all_finite(scope, values))
        gw_fail(scope, GW_ERR_INVALID, "its gradient has a NaN or an infinity");
    return gw_ok(scope) ? gradient : NULL;
}

bool gw_optimizer_accepts(gw_scope *scope, const gw_optimizer_options *settings,
                          const gw_value *gradient)
{
    bool is_sparse = gw_kind_of(gradient) == GW_SPARSE;
    if (!is_sparse && settings->algorithm == GW_ALGORITHM_SPARSE_ADAM)
        gw_fail(scope, GW_ERR_INVALID, "SparseAdam takes no dense gradient: see .sparse_gradient");
    if (is_sparse && is_adagrad(settings->algorithm) && settings->weight_decay != 0)
        gw_fail(scope, GW_ERR_INVALID, "%s with weight_decay takes no sparse gradient",
                gw_algorithm_name(settings->algorithm));
    return gw_ok(scope);
}

bool gw_optimizer_skips_rows(const gw_optimizer_options *settings)
{
    if (settings->algorithm == GW_ALGORITHM_SGD)
        return settings->momentum == 0 && settings->weight_decay == 0;
    return is_adagrad(settings->algorithm) || settings->algorithm == GW_ALGORITHM_SPARSE_ADAM ||
           settings->algorithm == GW_ALGORITHM_FTRL;
}

static gw_update next_update(gw_optimizer_state *state)
{
    const gw_optimizer_options *settings = &state->settings;
    double step = (double)++state->steps;
    gw_update update = {
        .settings = settings,
        .rate = gw_learning_rate(settings, state->steps),
        .epsilon = settings->epsilon,
        .decay = settings->weight_decay,
        .kept = 1,
        .intake = state->has_momentum ? 1 - settings->dampening : 1,
    };
    state->has_momentum |= settings->momentum != 0;
    update.rate /= 1 + (step - 1) * settings->learning_rate_decay;
    if (settings->algorithm == GW_ALGORITHM_ADAMW) {
        update.kept = 1 - update.rate * update.decay;
        update.decay = 0;
    }
    if (is_adam(settings->algorithm)) {
        /* The second bias correction moves into the rate and epsilon, which saves a division.
         * SparseAdam leaves it out of epsilon, as PyTorch's does. */
        double correction = sqrt(1 - pow(settings->beta2, step));
        update.rate *= correction / (1 - pow(settings->beta1, step));
        update.epsilon *= settings->algorithm == GW_ALGORITHM_SPARSE_ADAM ? 1 : correction;
    }
    for (size_t i = 0; i < GW_STATE_KINDS; i++)
        update.state[i] = state->buffers[i] ? state->buffers[i]->bytes : NULL;
    return update;
}

bool gw_optimizer_begin_step(gw_optimizer_state *state, gw_update *update)
{
    *update = next_update(state);
    return state->settings.algorithm != GW_ALGORITHM_FTRL ||
           (float)update->rate >= 1e-30F; /* it divides by the rate */
}

/* A save may still be reading it. */
static bool unshare_state(gw_scope *scope, gw_optimizer_state *state)
{
    for (gw_buffer **buffer = state->buffers; buffer < state->buffers + GW_STATE_KINDS; buffer++) {
        if (!*buffer || gw_buffer_is_private(*buffer))
            continue;
        gw_buffer *copy = gw_buffer_copy_to(scope, *buffer, (gw_device)(*buffer)->device);
        if (!copy)
            return false;
        gw_object_release(*buffer);
        *buffer = copy;
    }
    return true;
}

/* The step counts only if it was taken. Returns whether `after` has the weights. */
static bool take_step(gw_scope *scope, gw_optimizer_state *state, const gw_tensor *values,
                      const gw_tensor *indices, const gw_buffer *before, gw_buffer *after)
{
    int64_t steps = state->steps;
    bool had_momentum = state->has_momentum;
    gw_update update;
    if (!gw_optimizer_begin_step(state, &update) || !values->count)
        return false;
    update.rows = values->layout.rank ? (size_t)values->layout.dims[0] : 1;
    update.width = values->count / update.rows;
    update.indices = indices ? gw_elements(indices) : NULL;
    update.gradient = gw_elements(values);
    update.weights = before->bytes;
    update.new_weights = after->bytes;
    gw_backend_for(values->layout.device)->update(scope, &values->layout, &update);
    if (!gw_ok(scope)) {
        state->steps = steps;
        state->has_momentum = had_momentum;
    }
    return gw_ok(scope);
}

bool gw_optimizer_apply(gw_scope *scope, gw_optimizer_state *state, gw_buffer **weights,
                        gw_value *gradient)
{
    if (!gw_optimizer_accepts(scope, &state->settings, gradient))
        return false;
    gw_buffer *before = *weights;
    gw_device device = (gw_device)before->device;
    gradient = gw_moved_if_tensor(scope, gradient, device);
    gradient = gw_optimizer_skips_rows(&state->settings) ? gradient : gw_to_dense(scope, gradient);
    const gw_tensor *values = values_of(scope, gradient);
    const gw_tensor *indices =
        gw_kind_of(gradient) == GW_SPARSE
            ? gw_moved(scope, (gw_tensor *)gw_sparse_indices(scope, gradient), device)
            : NULL;
    if (!gw_ok(scope) || !unshare_state(scope, state))
        return false;
    gw_buffer *after = gw_buffer_is_private(before) ? gw_object_retain(before)
                       : indices                    ? gw_buffer_copy_to(scope, before, device)
                                                    : gw_buffer_on(scope, device, before->size);
    bool has_changed = after && take_step(scope, state, values, indices, before, after);
    *weights = has_changed ? after : before;
    gw_object_release(has_changed ? before : after);
    return gw_ok(scope);
}
