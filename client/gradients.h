/* Finds a context's gradients on the nodes that hold them. A leaf here is a parameter's name, or a
 * reference to a leaf. */
#pragma once

#include "client/batch.h"

bool gw_gradients_attach(gw_node *node, gw_error *error);

/* This node's gradient. That of a reference may be nil; a name's was reported to be here. */
gw_value *gw_held_gradient(gw_scope *scope, gw_value *leaf, bool take);

/* A parameter's gradient from all the nodes that hold one, which then no longer do. It may be nil.
 */
gw_value *gw_take_gradient(gw_scope *scope, gw_value *parameter);

/* For each leaf, the one node with its gradient, or 0 for none. Parts that several hold are summed
 * here first, because neither a step nor a norm can be had from the parts. NULL on failure. */
const uint32_t *gw_locate_gradients(gw_scope *scope, gw_args leaves);

/* Those of the leaves that are names. */
gw_args gw_names_among(gw_scope *scope, gw_args leaves);

/* A child in which the context is at work, even under .no_grad. False if there is none. */
bool gw_scope_init_for_gradients(gw_scope *child, const gw_scope *parent);
