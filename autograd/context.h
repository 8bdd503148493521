/* Autograd contexts, and how they follow calls.
 *
 * A node gets its share of a context with the first request that names it. When the scope that
 * opened the context ends, each node tells those that it called, once its own work there is done,
 * so the word follows every request. When a node dies that was to pass the word on, those that it
 * called ask the opener to tell them instead. When the opener dies, all close their shares. */
#pragma once

#include "autograd/tape.h"
#include "proto/rpc/call.h"

typedef GW_ARRAY(uint32_t) gw_node_set;

typedef struct gw_context_cleanup {
    void (*release)(void *data);
    void *data;
} gw_context_cleanup;

typedef struct gw_context {
    gw_object object;
    gw_node *node; /* held; NULL if the context is for this process alone */
    gw_id id;

    /* Held briefly, since the thread that drives the link takes it. */
    pthread_mutex_t lock;
    gw_tape tape;
    gw_node_set callees, callers;
    GW_ARRAY(gw_context_cleanup) at_end;
    gw_dict holders; /* on the opener, by a named leaf's name: the gw_node_set with its gradients */

    /* Held while gradients are computed, and before `lock`. It also guards the entries' saved
     * values, hooks and gradients. */
    pthread_mutex_t backward_lock;
    _Atomic(const void *) backward_thread; /* the one that holds it */
    gw_dict passes;                        /* by their ids */
} gw_context;

bool gw_contexts_attach(gw_node *node, gw_error *error);

/* Gives the scope a new context, which closes when the scope ends. */
void gw_context_open(gw_scope *scope);

/* This node's share of a context, held by the scope. NULL, with no error, if it has none. */
gw_context *gw_context_find(gw_scope *scope, gw_id id);

/* The scope's context. NULL, with an error in the scope, if it has none. */
gw_context *gw_context_of(gw_scope *scope);

/* Fails instead of waiting for itself, as a hook that asks for a gradient would. */
bool gw_context_lock_backward(gw_scope *scope, gw_context *context);
void gw_context_unlock_backward(gw_context *context);

/* Reads the id of a context or a pass from two integers. */
gw_id gw_id_from(gw_scope *scope, gw_args pair);

/* A number that this node has never given to a context or a pass. */
uint64_t gw_context_next_number(void);

bool gw_node_set_has(const gw_node_set *set, uint32_t node);
/* False when out of memory. */
bool gw_node_set_add(gw_node_set *set, uint32_t node);
void gw_node_set_destroy(void *set);
