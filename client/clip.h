/* Clipping by the global norm. Gradients stay where they are, and only numbers travel. */
#pragma once

#include "proto/rpc/node.h"

bool gw_clip_attach(gw_node *node, gw_error *error);
