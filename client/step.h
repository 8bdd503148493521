/* Gets gradients from the nodes that hold them: to their parameters' servers, or to the program. */
#pragma once

#include "proto/rpc/node.h"

bool gw_step_attach(gw_node *node, gw_error *error);
