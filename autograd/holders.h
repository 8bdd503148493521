/* Which nodes hold a gradient for each named leaf. The node that opened the context keeps the
 * record, so a pass may run on one node and the step on another. */
#pragma once

#include "autograd/context.h"

bool gw_holders_attach(gw_node *node, gw_error *error);

/* Takes names and the ids of nodes, in turn. */
void gw_note_holders(gw_scope *scope, gw_args names_and_nodes);

/* For each name, a list of ids. */
gw_args gw_holders_of(gw_scope *scope, gw_args names);

void gw_forget_holders(gw_scope *scope, gw_args names);
