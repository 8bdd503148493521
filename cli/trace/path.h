/* The critical path of a step: the one chain of work, across threads and nodes, that the step could
 * not have ended without. It is found by walking back from the step's end along its thread, and at
 * each wait that really blocked, crossing to whatever ended it. */
#pragma once

#include "io/trace/timeline.h"

typedef enum gw_leg_kind {
    GW_LEG_COMPUTE,
    GW_LEG_QUEUE,
    GW_LEG_WIRE,
    GW_LEG_WAITING, /* for something that the trace does not have */
    GW_LEG_KIND_COUNT
} gw_leg_kind;

extern const char *const gw_leg_kind_names[GW_LEG_KIND_COUNT];

typedef struct gw_leg {
    gw_time start, duration;
    uint32_t span;    /* the innermost one, or what was queued or sent; 0 is outside any */
    uint32_t track;   /* where it was; of the wire, where that led */
    uint32_t trainer; /* the track whose own steps this work was for */
    gw_leg_kind kind;
} gw_leg;

typedef GW_ARRAY(gw_leg) gw_legs;

/* The steps of a trace, and what it takes to find their paths. */
typedef struct gw_steps {
    gw_object object;
    const gw_timeline *timeline;
    /* Spans, from the shortest to the longest. In a trace with no steps, its outermost labels. */
    GW_ARRAY(uint32_t) all;
    gw_dict threads;   /* those that take steps */
    gw_legs path;      /* the latest that was found */
    size_t moves_left; /* so that a damaged trace cannot keep the walks going for ever */
} gw_steps;

/* The scope owns it. */
gw_steps *gw_steps_find(gw_scope *scope, const gw_timeline *timeline);

/* In the order of time, with no gaps. It is valid until the next call. */
const gw_legs *gw_critical_path(gw_scope *scope, gw_steps *steps, uint32_t step);
