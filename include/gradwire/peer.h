/* The other members of a job: finding them, hearing of them, and meeting them. */
#ifndef GRADWIRE_PEER_H
#define GRADWIRE_PEER_H

#include <gradwire/node.h>

/* One life of one node. It never changes, and lasts until this node is closed. Only the library
 * makes these, and later versions may add fields. */
typedef struct gw_peer {
    const char *name;    /* what calls take */
    const char *address; /* HOST:PORT, or "" if it only dials out */
    gw_role role;
    int rank;
    uint32_t id; /* a node that starts again under its old name has a new one */
} gw_peer;

/* These three give a peer with an empty name on failure, so the result is always safe to read. */
GW_API const gw_peer *gw_peer_named(gw_scope *scope, const char *name);
GW_API const gw_peer *gw_peer_at(gw_scope *scope, gw_role role, int rank);
/* In a function: the node that called it. */
GW_API const gw_peer *gw_caller(gw_scope *scope);

/* `why_gone` is NULL when the peer has joined, and otherwise says whether it left or died.
 * Threads: it runs on the node's threads, for one event at a time and in their order, and may make
 * calls in the scope. An error that it leaves there is logged. */
typedef void gw_watcher(gw_scope *scope, const gw_peer *peer, const char *why_gone, void *data);

/* Has `watcher` hear of each other node that is in the job now, joins it or leaves it. `data` must
 * stay valid until the node is closed. */
GW_API gw_status gw_node_watch(gw_node *node, gw_watcher *watcher, void *data);

/* Waits until all `members`, a list of node names that includes this node's, have called it with
 * the same list. Nil means all workers.
 * Errors: they name the member that left, or those missing at the deadline. */
GW_API void gw_barrier(gw_scope *scope, gw_value *members);

/* A barrier to which each member brings a value. All get a map from their names to those values.
 * The values pass through the job's first node, so bring references to large ones. */
GW_API gw_value *gw_exchange(gw_scope *scope, gw_value *members, gw_value *contribution);

#endif
