/* Barriers. The store holds back each member's reply until the last has arrived. */
#pragma once

#include "proto/rpc/node.h"

bool gw_barriers_attach(gw_node *node, gw_error *error);

enum { GW_PUBLIC_TAG, GW_GROUP_TAG, GW_FIRST_FREE_TAG };

/* As gw_exchange, with a list of ids. It meets only those with the same tag. */
gw_value *gw_exchange_among(gw_scope *scope, gw_value *ids, uint32_t tag, gw_value *contribution);
