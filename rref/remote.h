/* References to plain values: the ledger, connected to a node. */
#pragma once

#include "rref/reference.h"

bool gw_references_attach(gw_node *node, gw_error *error);

/* gw_remote, by id. */
gw_value *gw_remote_on(gw_scope *scope, uint32_t owner, const char *function, gw_args args);

/* What the reference stands for, even an object, if this node has it at hand. Otherwise NULL. */
gw_value *gw_peek(gw_scope *scope, gw_reference *reference);
