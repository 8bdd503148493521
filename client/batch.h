/* Gathers arguments by node, so that each node gets one call. Start it as {.scope = scope}. */
#pragma once

#include "proto/rpc/call.h"

typedef struct gw_batch_call {
    uint32_t to;
    gw_row args;
    gw_future *future;
} gw_batch_call;

typedef struct gw_batch {
    gw_scope *scope;
    gw_args first;   /* what every call's arguments start with */
    gw_row *results; /* if set, it gets them, in the order in which the nodes first came up */
    GW_ARRAY(gw_batch_call) calls;
} gw_batch;

void gw_batch_add(gw_batch *batch, uint32_t to, gw_args args);
void gw_batch_start(gw_batch *batch, const char *function, gw_call_flags flags);

/* Waits for every call, even after one has failed, so that none takes effect behind the caller's
 * back. The first error goes to the scope, with the least certain outcome. Always call it. */
void gw_batch_finish(gw_batch *batch);
