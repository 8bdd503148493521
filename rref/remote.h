/* References to plain values: the ledger, connected to a node. */
#pragma once

#include "rref/reference.h"
#include "rref/slot.h"

bool gw_references_attach(gw_node *node, gw_error *error);

/* gw_remote, by id. */
gw_value *gw_remote_on(gw_scope *scope, uint32_t owner, const char *function, gw_args args);

/* What the reference stands for, even an object, if this node has it at hand. Otherwise NULL. */
gw_value *gw_peek(gw_scope *scope, gw_reference *reference);

/* On the owner, of a value that exists. Fetches wait meanwhile. */
void gw_change_value(gw_scope *scope, gw_value *reference, gw_value_change *change, void *data);
