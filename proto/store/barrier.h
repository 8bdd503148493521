/* The head's side of barriers: it holds back each member's reply until the last has arrived. */
#pragma once

#include "proto/rpc/node.h"

#define GW_BARRIER "gw.barrier"
/* Its arguments, of which only the first is needed. */
enum {
    GW_BARRIER_MEMBERS,
    GW_BARRIER_CONTRIBUTION,
    GW_BARRIER_TAG,
    GW_BARRIER_ENTERED,
    GW_BARRIER_IS_REPEAT,
    GW_BARRIER_IS_PLAIN
};

bool gw_barriers_attach(gw_node *node, gw_error *error);
