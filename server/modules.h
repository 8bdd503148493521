/* The modules that a node hosts by name. */
#pragma once

#include "proto/rpc/node.h"

bool gw_modules_attach(gw_node *node, gw_error *error);
