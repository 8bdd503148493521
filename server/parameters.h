/* The parameter service. */
#pragma once

#include "proto/rpc/node.h"

bool gw_parameters_attach(gw_node *node, gw_error *error);
