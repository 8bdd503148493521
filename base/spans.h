/* One node's record of what it did and when, kept until the trace collects it. */
#pragma once

#include "base/array.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

typedef enum gw_span_kind {
    GW_SPAN_SLICE, /* a stretch of work on one thread */
    GW_SPAN_ARROW_START,
    GW_SPAN_ARROW_END,
    GW_SPAN_KIND_COUNT
} gw_span_kind;

typedef enum gw_span_category {
    GW_SPAN_CALL,
    GW_SPAN_WAIT,
    GW_SPAN_SERVE,
    GW_SPAN_REPLY,
    GW_SPAN_OP,
    GW_SPAN_BACKWARD,
    GW_SPAN_GRADIENT,
    GW_SPAN_OPTIMIZER,
    GW_SPAN_COLLECTIVE,
    GW_SPAN_CATEGORY_COUNT
} gw_span_category;

typedef struct gw_span {
    gw_span_kind kind;
    gw_span_category category;
    int64_t thread;
    int64_t start, duration; /* nanoseconds on the wall clock */
    uint64_t arrow;          /* with the category, pairs a start with an end on another node */
    char name[128];
} gw_span;

typedef GW_ARRAY(gw_span) gw_span_list;

/* All zeros is a recorder that is off. Thread-safe. */
typedef struct gw_spans {
    atomic_bool enabled;
    atomic_uint_fast64_t last_arrow;
    pthread_mutex_t lock;
    gw_span_list recorded;
    int64_t dropped;
} gw_spans;

/* The node's id makes its arrows unique in the job. */
void gw_spans_enable(gw_spans *spans, uint32_t node);

/* Hands over what was recorded, and the number that found no room, since the last time. */
gw_span_list gw_spans_take(gw_spans *spans, int64_t *dropped);

/* The rest accept a NULL recorder, and do next to nothing when it is off. */
int64_t gw_span_begin(const gw_spans *spans);
void gw_span_end(gw_spans *spans, int64_t start, gw_span_category category, const char *name);

/* An arrow is drawn from the slice around its start to the slice around its end. Returns the
 * arrow, which is a new one if `arrow` is 0, or 0 when the recorder is off. */
uint64_t gw_arrow_start(gw_spans *spans, gw_span_category category, uint64_t arrow);
void gw_arrow_end(gw_spans *spans, gw_span_category category, uint64_t arrow);
