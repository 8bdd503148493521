/* Calls of the parameter service, to a node or to a tablet.
 *
 * A node numbers its calls to each tablet, and keeps them until they are answered. When the tablet
 * has a new primary it sends them all again, in order, and the numbers show which had taken effect.
 */
#pragma once

#include "proto/rpc/call.h"

/* After the atlas. */
bool gw_dispatch_attach(gw_node *node, gw_error *error);

/* As gw_call_into. A tablet's answer does not use the landing, since two may come. */
gw_future *gw_dispatch(gw_scope *scope, uint32_t keeper, const char *function, gw_args args,
                       gw_call_flags flags, gw_buffer *landing);
