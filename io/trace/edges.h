/* Each call of a trace from end to end, and where its time went. */
#pragma once

#include "io/trace/timeline.h"

typedef struct gw_edge {
    uint32_t call, serve; /* spans; the latter is 0 if the trace lacks the callee's side */
    gw_time end;          /* when the caller had the reply, or else the callee was done */
    /* These add up to the time from the call's start to that end. */
    gw_time queue;   /* for room on the callee, and there for a thread or its turn */
    gw_time wire;    /* writing, moving and reading the request and the reply */
    gw_time compute; /* in the function */
    gw_time waiting; /* by the function, for other calls or for what it deferred to */
} gw_edge;

typedef struct gw_edges {
    gw_edge *items; /* in the order of their calls; the scope owns them */
    size_t count;
} gw_edges;

gw_edges gw_timeline_edges(gw_scope *scope, const gw_timeline *timeline);
