/* The head's care of the shard map. Each change is a compare-and-swap in the store, and only then
 * is it news. */
#pragma once

#include "proto/rpc/node.h"

bool gw_steward_attach(gw_node *node, gw_error *error);

/* Once the node has joined: fails if it was given another number of replicas than the job has. */
bool gw_check_replicas(gw_node *node, gw_error *error);
