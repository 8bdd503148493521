/* An heir's thread for all that touches etcd. On the head it makes the store's changes, one at a
 * time, each in etcd first. On the others it stands by to take the head's place. */
#pragma once

#include "proto/rpc/node.h"

/* Does nothing on a node that is no heir. */
bool gw_clerk_attach(gw_node *node, gw_error *error);

/* For a function of the store that changes it. On an heir it runs on the clerk's thread, and
 * otherwise in order. */
typedef struct gw_store_change {
    gw_function *function;
    void *data;
} gw_store_change;

/* `change` must last as long as the node. */
bool gw_offer_change(gw_node *node, const char *name, gw_store_change *change, gw_error *error);

/* On a head that is an heir: has that node declared gone. Unless it is certain, that is only if the
 * doubt about it still holds by then. */
void gw_clerk_report(gw_node *node, uint32_t id, const char *why, bool is_certain);

/* Fails the scope, in a way that has its caller ask again, unless this node is the head. */
bool gw_check_is_head(gw_scope *scope);
