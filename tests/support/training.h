/* What the tests of gradients, modules and optimizers share. training.c says what each function
 * does. */
#pragma once

#include <gradwire/gradwire.h>

#define MAP(scope, ...) gw_map(scope, GW_ARGS(__VA_ARGS__))
#define LIST(scope, ...) gw_list(scope, GW_ARGS(__VA_ARGS__))

void register_training_functions(gw_node *node);

/* f64 [rows, 4] to [rows, 2]. `data` is NULL, or a generator with which it has dropout. */
gw_model small_model;
gw_value *small_weights(gw_scope *scope);

gw_value *as_leaves(gw_scope *scope, gw_value *tensors);
