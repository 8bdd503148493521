/* The state that an optimizer keeps for one tensor, and a step with it. */
#pragma once

#include "kernels/tensor.h"
#include "kernels/update.h"
#include "train/hyperparameters.h"

/* The weights may be NULL in a scope that has failed. */
bool gw_check_first_weights(gw_scope *scope, const gw_tensor *weights);

typedef struct gw_optimizer_state {
    gw_optimizer_options settings;
    int64_t steps;
    bool has_momentum; /* SGD's first step with momentum is not dampened */
    gw_buffer *buffers[GW_STATE_KINDS];
} gw_optimizer_state;

/* How many numbers of that kind they keep for a row of so many weights, and each one's first. */
size_t gw_state_width(const gw_optimizer_options *settings, gw_state_kind kind, size_t width);
double gw_first_state(const gw_optimizer_options *settings, gw_state_kind kind);

/* Of each kind of their state. */
gw_layout gw_state_layout(const gw_optimizer_options *settings, const gw_layout *weights);

/* Whether a row that a sparse gradient lacks stays as it is. */
bool gw_optimizer_skips_rows(const gw_optimizer_options *settings);

/* Start it as zeros with the settings. This makes the buffers that those need and it lacks. */
bool gw_optimizer_state_fill(gw_scope *scope, gw_optimizer_state *state, const gw_layout *weights);
void gw_optimizer_state_clear(gw_optimizer_state *state);

/* A gradient that came in a message, checked, and if it has indices with each row once. */
gw_value *gw_gradient_for_update(gw_scope *scope, gw_value *gradient, const gw_layout *weights);

/* Fails the scope if the algorithm takes no gradient of that kind. */
bool gw_optimizer_accepts(gw_scope *scope, const gw_optimizer_options *settings,
                          const gw_value *gradient);

/* Counts a step, and gives all of its update but the tensors. False if it can change no weight. */
bool gw_optimizer_begin_step(gw_optimizer_state *state, gw_update *update);

/* Takes one step. If anyone else still holds the weights, such as a graph or a send, they keep them
 * as they are and `*weights` becomes a new buffer. With a dense gradient that costs no copy, since
 * the update reads each weight and writes it in any case. */
bool gw_optimizer_apply(gw_scope *scope, gw_optimizer_state *state, gw_buffer **weights,
                        gw_value *gradient);
