/* A module's description, checked and ready to run. docs/modules.md has its form. */
#pragma once

#include "base/value.h"

#include <gradwire/module.h>

/* A counted object, which any number of threads may run. */
typedef struct gw_program gw_program;

/* The scope owns it. */
gw_program *gw_program_read(gw_scope *scope, gw_value *description, uint64_t seed);

/* Its `data` is the program. */
gw_model gw_program_run;

/* Fails the scope, saying where, unless it was read from an equal description. */
bool gw_program_matches(gw_scope *scope, const gw_program *program, gw_value *description);

gw_value *gw_description(gw_scope *scope, gw_value *inputs, gw_value *weights, gw_value *steps,
                         gw_value *output);

/* The same description with these names and weights in turn. */
gw_value *gw_with_weights(gw_scope *scope, gw_value *description, gw_args weights);

/* Its description, its seed, and how many random draws it has made. */
void gw_program_tell(const gw_program *program, gw_row *state);
void gw_program_skip_draws(gw_program *program, uint64_t count);

/* The names and values in turn, of a map from distinct names to tensors or references. */
gw_args gw_weights_in(gw_scope *scope, gw_value *map);
