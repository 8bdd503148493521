/* An optimizer's settings, and the state that it keeps for one tensor. */
#pragma once

#include "kernels/tensor.h"
#include "kernels/update.h"

bool gw_optimizer_check(gw_scope *scope, const gw_optimizer_options *settings);

/* As a map by the fields' names, which is how settings travel. Reading also checks them. */
gw_value *gw_optimizer_to_map(gw_scope *scope, const gw_optimizer_options *settings);
bool gw_optimizer_from_map(gw_scope *scope, const gw_value *map, gw_optimizer_options *settings);

/* Fails the scope, naming the first setting that differs. */
bool gw_optimizer_matches(gw_scope *scope, const gw_optimizer_options *existing,
                          const gw_optimizer_options *given);

/* The weights may be NULL in a scope that has failed. */
bool gw_check_first_weights(gw_scope *scope, const gw_tensor *weights);

/* For step 1, 2 and so on. */
double gw_learning_rate(const gw_optimizer_options *settings, int64_t step);

typedef struct gw_optimizer_state {
    gw_optimizer_options settings;
    int64_t steps;
    gw_buffer *slots[GW_MAX_OPTIMIZER_SLOTS];
} gw_optimizer_state;

/* For a tensor of so many bytes. Clear it even if this fails. */
bool gw_optimizer_state_init(gw_scope *scope, gw_optimizer_state *state,
                             const gw_optimizer_options *settings, size_t bytes);
void gw_optimizer_state_clear(gw_optimizer_state *state);

/* Takes one step with a gradient of the weights' layout. If anyone else still holds the weights,
 * such as a graph or a send, they keep them as they are and `*weights` becomes a new buffer. That
 * costs no copy, since the update reads each weight and writes it in any case. */
bool gw_optimizer_apply(gw_scope *scope, gw_optimizer_state *state, gw_buffer **weights,
                        const gw_tensor *gradient);
