/* A node's side of the traces that are open on it. While there are any, a thread of its own takes
 * the spans to their collectors ten times a second, so a node that is killed loses only its last
 * moments, and one whose functions are all stuck still reports. */
#pragma once

#include "proto/rpc/node.h"

bool gw_courier_attach(gw_node *node, gw_error *error);

/* Stops recording for good, and delivers what is left. */
void gw_courier_finish(gw_node *node);
