/* One node's record of what it did and when, kept until a trace collects it.
 *
 * Spans on one thread nest. Between threads and nodes they are tied by causes: a span that could
 * not start, or a wait that could not end, until another span had ended names that one. */
#pragma once

#include "base/scope.h"

#include <pthread.h>
#include <stdatomic.h>

/* The numbers of both enums cross the wire and never change. */
typedef enum gw_span_kind {
    GW_SPAN_STEP,
    GW_SPAN_LABEL,
    GW_SPAN_CALL, /* getting room for a request, and writing it */
    GW_SPAN_WAIT,
    GW_SPAN_SERVE,
    GW_SPAN_CONTINUATION,
    GW_SPAN_REPLY,
    GW_SPAN_HANDOFF, /* the instant at which work was left to another thread of the node */
    GW_SPAN_OP,
    GW_SPAN_PASS,
    GW_SPAN_BACKWARD,
    GW_SPAN_GRADIENT, /* the instant at which one left, came, or reached its leaf */
    GW_SPAN_OPTIMIZER,
    GW_SPAN_COLLECTIVE,
    GW_SPAN_FEED, /* no span, but an edge of the backward graph, from `cause` to `origin` */
    GW_SPAN_KIND_COUNT
} gw_span_kind;

typedef enum gw_call_style {
    GW_STYLE_SYNC,
    GW_STYLE_ASYNC,
    GW_STYLE_REMOTE, /* the callee keeps the result */
    GW_STYLE_ONE_WAY,
    GW_STYLE_COUNT
} gw_call_style;

/* A set of the traces that a job may have under way at once, a bit each. */
typedef uint8_t gw_traces;
enum { GW_MOST_TRACES = 8, GW_SPAN_ID_BITS = 55 };

/* It crosses the wire as it is. Ids are unique in the job, and 0 is none. */
typedef struct gw_span {
    gw_time start, end;
    gw_time arrived; /* when word of the cause reached this node */
    uint64_t id, cause;
    /* The call that it serves, answers or waits for, or the forward op that it goes back through.
     */
    uint64_t origin;
    int64_t amount; /* a step's number, or bytes */
    uint32_t node, thread, peer;
    uint32_t name, details; /* offsets into the text that goes with the spans */
    uint8_t kind, style, has_failed;
    gw_traces traces; /* those that want it; if none does, the rest is not set */
} gw_span;

/* The text is strings with their ends, of which the first is empty. */
typedef struct gw_span_batch {
    GW_ARRAY(gw_span) spans;
    GW_ARRAY(char) text;
    int64_t dropped[GW_MOST_TRACES];
} gw_span_batch;

/* All zeros is a recorder that is off. Thread-safe. */
struct gw_spans {
    _Atomic gw_traces open;
    /* Of those: that want all work and not just some scopes', and that want shapes and memory. */
    _Atomic gw_traces everything, detailed;
    _Atomic int64_t every[GW_MOST_TRACES]; /* if not 0, that trace wants each such step */
    _Atomic uint64_t last_id;
    pthread_mutex_t lock;
    gw_span_batch recorded;
};

typedef struct gw_trace_wishes {
    bool wants_everything, wants_details;
    int64_t every;
} gw_trace_wishes;

/* One thread at a time may use these two. */
void gw_spans_open(gw_spans *spans, uint32_t node, size_t trace, gw_trace_wishes wishes);
void gw_spans_close(gw_spans *spans, size_t trace);

/* Gives what was recorded, and takes the batch's memory for what is to come. */
void gw_spans_swap(gw_spans *spans, gw_span_batch *batch);
void gw_span_batch_clear(gw_span_batch *batch);

/* The traces that want the node's step of that number. */
gw_traces gw_spans_sample(const gw_spans *spans, int64_t step);

uint64_t gw_spans_next_id(gw_spans *spans);

/* A span lives on its maker's stack, and need not be initialised. All of these do next to nothing
 * for one that no trace wants. */

static inline gw_traces gw_traces_of(const gw_scope *scope)
{
    return scope->spans ? scope->traces |
                              atomic_load_explicit(&scope->spans->everything, memory_order_acquire)
                        : 0;
}

void gw_span_start(gw_spans *spans, gw_span *span, gw_span_kind kind, gw_traces traces);
/* It ends now, unless it has an end. The details may be NULL. */
void gw_span_record(gw_spans *spans, gw_span *span, const char *name, const char *details);

/* Returns whether it is wanted. If so, the caller may fill in more of it. */
static inline bool gw_span_begin(const gw_scope *scope, gw_span *span, gw_span_kind kind)
{
    if ((span->traces = gw_traces_of(scope)))
        gw_span_start(scope->spans, span, kind, span->traces);
    return span->traces;
}

/* It has failed if the scope has. */
static inline void gw_span_end(const gw_scope *scope, gw_span *span, const char *name)
{
    if (span->traces) {
        span->has_failed = !gw_ok(scope);
        gw_span_record(scope->spans, span, name, NULL);
    }
}

static inline uint64_t gw_span_id(const gw_span *span)
{
    return span->traces ? span->id : 0;
}

static inline bool gw_span_wants_details(const gw_scope *scope, const gw_span *span)
{
    return span->traces && span->traces & scope->spans->detailed;
}

/* What let some work go ahead. */
typedef struct gw_cause {
    uint64_t span;
    gw_time arrived;
} gw_cause;

static inline void gw_span_follow(gw_span *span, gw_cause cause)
{
    span->cause = cause.span;
    span->arrived = cause.arrived;
}

/* Records that this thread has just let something go ahead. Zeros if there are no traces. */
gw_cause gw_spans_hand_off(gw_spans *spans, gw_traces traces, const char *name);
