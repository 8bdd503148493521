/* Carries a pass's letters between nodes.
 *
 * A letter is a call, and its reply comes when all the work behind it is done, so the pass is over
 * when the first node's calls have returned. The letter back to the caller rides in that reply,
 * which makes a pass over one remote call a single round trip. */
#pragma once

#include "proto/rpc/node.h"

bool gw_backward_attach(gw_node *node, gw_error *error);
