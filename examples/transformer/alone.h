/* The whole model in this process. */
#pragma once

#include "model.h"

/* Makes each tensor of a map a parameter that this node keeps. */
gw_value *as_parameters(gw_scope *scope, gw_node *node, gw_value *weights, gw_optimizer *optimizer);

/* The map of their current weights. */
gw_value *fetch_all(gw_scope *scope, gw_value *parameters);

gw_value *loss_on(gw_scope *scope, sizes shape, gw_value *weights, gw_value *text);
