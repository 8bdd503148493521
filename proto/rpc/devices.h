/* A node's GPUs: where the tensors from other nodes' arrive, and what their failure means. */
#pragma once

#include "proto/rpc/node.h"

bool gw_devices_attach(gw_node *node, gw_error *error);

/* Ends a server whose GPU has failed, since while it lives the other copies of its parameters
 * cannot take over. Each tick does this too. */
void gw_end_if_gpu_has_failed(gw_node *node);
