/* The public ops as functions for other nodes to call. */
#pragma once

#include "proto/rpc/node.h"

bool gw_ops_attach(gw_node *node, gw_error *error);
