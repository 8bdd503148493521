/* A program's way to end its own thread's waits: see gw_interrupt_waits. */
#pragma once

#include "proto/rpc/node.h"

/* When a wait until that deadline must next stop to ask. */
gw_time gw_next_pause(gw_time deadline);

/* True sets the error. */
bool gw_thread_is_interrupted(gw_error *error);

/* The same with the node's lock held, of which it may let go meanwhile. */
bool gw_is_interrupted(gw_node *node, gw_error *error);

/* The same around a wait for `node->changed`. False at the deadline too, but then with no error. */
bool gw_await_change(gw_node *node, gw_time deadline, gw_error *error);
