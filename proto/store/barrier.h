/* Barriers. The store holds back each member's reply until the last has arrived. */
#pragma once

#include "proto/rpc/node.h"

bool gw_barriers_attach(gw_node *founder, gw_error *error);
