/* What a node does with its transport's events. */
#pragma once

#include "proto/rpc/node.h"

enum { GW_SAW_MESSAGE = 1, GW_SAW_PROGRESS = 2 };

/* For the driver: handles some of those that have come, and says what kinds it saw. It is called
 * with the lock held, and lets go of it meanwhile. */
unsigned gw_handle_events(gw_node *node);

/* Acts on a message, in the order of its channel. */
void gw_node_deliver(gw_node *node, uint32_t from, const gw_delivery *delivery);
/* The same for one from the node itself. It is called with the lock held, and lets go of it
 * meanwhile. */
void gw_node_visit(gw_node *node, const gw_delivery *delivery);
