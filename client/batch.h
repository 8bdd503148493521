/* Calls to nodes or tablets, that go out and are waited for together. Start it as {.scope = scope}.
 */
#pragma once

#include "proto/rpc/call.h"

typedef struct gw_batch_call {
    uint32_t to;
    gw_row args;
    bool is_alone;
    gw_tensor *landing;
    gw_future *future;
} gw_batch_call;

typedef struct gw_batch {
    gw_scope *scope;
    gw_args first;    /* what every call's arguments start with */
    gw_row *results;  /* if set, it gets them, in the order in which the calls first came up */
    size_t window;    /* how many calls of their own go to a node at once, if not the usual few */
    size_t succeeded; /* once it has finished */
    GW_ARRAY(gw_batch_call) calls;
} gw_batch;

/* Gathers arguments by node, so that each node gets one call. */
void gw_batch_add(gw_batch *batch, uint32_t to, gw_args args);

/* A call of its own. Only a few of these are on their way to a node at once, so that each is done
 * with while it is in the cache. With a landing, a root, the result's elements end up there. */
void gw_batch_add_alone(gw_batch *batch, uint32_t to, gw_args args, gw_tensor *landing);

/* It may wait for some, and sends no more once it has seen one fail. */
void gw_batch_start(gw_batch *batch, const char *function, gw_call_flags flags);

/* One that finishes when all that were started have. */
gw_future *gw_batch_when_all(gw_batch *batch);

/* Waits for every call, even after one has failed, so that none takes effect behind the caller's
 * back. The first error goes to the scope, with the least certain outcome. Always call it. */
void gw_batch_finish(gw_batch *batch);
