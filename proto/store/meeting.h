/* A member's side of a barrier. */
#pragma once

#include "proto/rpc/node.h"

bool gw_meetings_attach(gw_node *node, gw_error *error);

enum { GW_PUBLIC_TAG, GW_GROUP_TAG, GW_FIRST_FREE_TAG };

/* As gw_exchange, with a list of ids. It meets only those with the same tag. */
gw_value *gw_exchange_among(gw_scope *scope, gw_value *ids, uint32_t tag, gw_value *contribution);
