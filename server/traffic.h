/* The parameter service's functions that move weights and gradients. */
#pragma once

#include "server/registry.h"

bool gw_traffic_attach(gw_node *node, gw_registry *registry, gw_error *error);
