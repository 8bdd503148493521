/* Graceful shutdown. Once every worker has asked for it, the founder has all workers and servers
 * settle, again and again, until a round in which none of them began any work. Then nothing can be
 * on its way, since each saw what it had sent arrive before it answered. */
#pragma once

#include "proto/rpc/node.h"

bool gw_shutdown_attach(gw_node *node, gw_error *error);
