/* A node's share of a save: it writes the parts that it keeps. */
#pragma once

#include "server/registry.h"

bool gw_saving_attach(gw_node *node, gw_registry *registry, gw_error *error);
