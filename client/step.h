/* Has each node that holds gradients push them to their weights' owners. */
#pragma once

#include "proto/rpc/node.h"

bool gw_step_attach(gw_node *node, gw_error *error);
