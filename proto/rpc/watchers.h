/* Tells the program when members join and leave. */
#pragma once

#include "proto/rpc/node.h"

/* With the lock held: the member has just joined, or has just been marked as gone. */
void gw_tell_watchers(gw_node *node, const gw_member *member);
