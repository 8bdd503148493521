/* An optimizer's settings: their checks, their form on the wire, and the schedule. */
#pragma once

#include "base/value.h"

#include <gradwire/optimizer.h>

const char *gw_algorithm_name(gw_algorithm algorithm);

bool gw_hyperparameters_check(gw_scope *scope, const gw_optimizer_options *settings);

/* As a map by the fields' names, which is how settings travel. Reading also checks them. */
gw_value *gw_hyperparameters_to_map(gw_scope *scope, const gw_optimizer_options *settings);
bool gw_hyperparameters_from_map(gw_scope *scope, const gw_value *map,
                                 gw_optimizer_options *settings);

bool gw_hyperparameters_equal(const gw_optimizer_options *a, const gw_optimizer_options *b);
/* Fails the scope, naming the first setting that differs. */
bool gw_hyperparameters_match(gw_scope *scope, const gw_optimizer_options *existing,
                              const gw_optimizer_options *given);

/* As gw_optimizer_get and gw_optimizer_set. A change that fails leaves them as they were. */
double gw_hyperparameters_read(gw_scope *scope, const gw_optimizer_options *settings,
                               int64_t steps_done, const char *name);
bool gw_hyperparameters_change(gw_scope *scope, gw_optimizer_options *settings, const char *name,
                               double value);

/* For step 1, 2 and so on. */
double gw_learning_rate(const gw_optimizer_options *settings, int64_t step);
