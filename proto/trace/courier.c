#include "proto/trace/courier.h"

#include "base/thread.h"
#include "io/trace/timeline.h"
#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "proto/trace/messages.h"

enum { PINGS = 3 }; /* the first wakes both ends, and the rest are quick */

typedef struct subscription {
    uint32_t collector; /* 0 if the trace is not open here */
    uint64_t serial;
    bool is_closing, is_full;
    gw_request *closer; /* deferred */
    int64_t undelivered;
} subscription;

typedef struct courier {
    gw_node *node;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    subscription traces[GW_MOST_TRACES];
    uint64_t last_serial;
    bool has_thread, is_finished;
    pthread_t thread;
} courier;

static const gw_service courier_service;

static gw_clock_sample sample_clock(gw_scope *scope, uint32_t collector)
{
    gw_clock_sample best = {0};
    for (int i = 0; i < PINGS && collector != scope->node->id; i++) {
        gw_time before = gw_now();
        gw_value *clocks = gw_call_and_wait(scope, collector, GW_CLOCK, GW_NO_ARGS, GW_AS_CONTROL);
        gw_time after = gw_now();
        gw_time theirs = gw_int_arg(scope, gw_items(scope, clocks), 0, 0, GW_LATEST_TRACE_TIME);
        if (!i || after - before < best.most - best.least)
            best = (gw_clock_sample){before, theirs - after, theirs - before};
    }
    return best;
}

static gw_tensor *pick_spans(gw_scope *scope, const gw_span_batch *batch, size_t trace,
                             size_t count)
{
    gw_layout layout = {GW_U8, GW_DEVICE_CPU, 2, {(int64_t)count, sizeof(gw_span)}};
    gw_tensor *picked = gw_tensor_create(scope, &layout);
    gw_span *next = picked && count ? gw_elements(picked) : NULL;
    GW_EACH_OF (const gw_span, span, batch->spans) {
        if (next && span->traces >> trace & 1)
            *next++ = *span;
    }
    return picked;
}

static void deliver(gw_node *node, const gw_span_batch *batch, size_t trace, subscription *to)
{
    size_t records = 0;
    int64_t spans = 0;
    GW_EACH_OF (const gw_span, span, batch->spans) {
        records += span->traces >> trace & 1;
        spans += span->traces >> trace & 1 && span->kind != GW_SPAN_FEED;
    }
    int64_t dropped = to->undelivered + batch->dropped[trace];
    if (!records && !dropped && !to->is_closing)
        return;
    gw_scope scope;
    gw_scope_init_unseen(&scope, node);
    scope.has_deadline = true;
    scope.deadline = gw_deadline_after(node->settings.silence_ms);
    records = to->is_full ? 0 : records;
    gw_clock_sample clock = records ? sample_clock(&scope, to->collector) : (gw_clock_sample){0};
    gw_value *has_room = gw_call_and_wait(
        &scope, to->collector, GW_TRACE_SPANS,
        GW_ARGS(gw_int(&scope, (int64_t)trace),
                (gw_value *)pick_spans(&scope, batch, trace, records),
                gw_bytes(&scope, batch->text.items, records ? batch->text.count : 0),
                gw_int(&scope, dropped + (records ? 0 : spans)),
                gw_list(&scope, GW_ARGS(gw_int(&scope, clock.at), gw_int(&scope, clock.least),
                                        gw_int(&scope, clock.most))),
                gw_bool(&scope, to->is_closing)),
        GW_AS_CONTROL);
    to->is_full |= has_room && !gw_as_bool(&scope, has_room);
    to->undelivered = has_room ? 0 : dropped + spans;
    gw_scope_clear(&scope);
}

/* With the lock held. Returns the closer, for the caller to answer without it. */
static gw_request *forget(courier *self, size_t trace)
{
    gw_request *closer = self->traces[trace].closer;
    gw_spans_close(&self->node->spans, trace);
    self->traces[trace] = (subscription){0};
    return closer;
}

static void answer(gw_request *closer)
{
    if (closer)
        gw_request_finish(closer, NULL);
}

/* With the lock held, of which it lets go meanwhile. */
static void make_round(courier *self, gw_span_batch *batch)
{
    subscription round[GW_MOST_TRACES];
    memcpy(round, self->traces, sizeof round);
    gw_spans_swap(&self->node->spans, batch);
    for (size_t trace = 0; trace < GW_MOST_TRACES; trace++) {
        if (!round[trace].collector)
            continue;
        pthread_mutex_unlock(&self->lock);
        deliver(self->node, batch, trace, &round[trace]);
        pthread_mutex_lock(&self->lock);
        subscription *now = &self->traces[trace];
        if (now->serial != round[trace].serial)
            continue;
        now->is_full = round[trace].is_full;
        now->undelivered = round[trace].undelivered;
        gw_request *closer = round[trace].is_closing ? forget(self, trace) : NULL;
        pthread_mutex_unlock(&self->lock);
        answer(closer);
        pthread_mutex_lock(&self->lock);
    }
}

static bool has_any(const courier *self, bool that_is_closing)
{
    for (size_t trace = 0; trace < GW_MOST_TRACES; trace++) {
        if (that_is_closing ? self->traces[trace].is_closing : self->traces[trace].collector != 0)
            return true;
    }
    return false;
}

static void *run(void *argument)
{
    courier *self = argument;
    gw_span_batch batch = {0};
    pthread_setname_np(pthread_self(), "gradwire trace");
    pthread_mutex_lock(&self->lock);
    while (!self->is_finished || has_any(self, false)) {
        if (!has_any(self, false)) {
            for (int both = 0; both < 2; both++) { /* this batch's memory, and the recorder's */
                gw_span_batch_clear(&batch);
                gw_spans_swap(&self->node->spans, &batch);
            }
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        gw_time due = gw_deadline_after(GW_TICK_MS);
        while (!has_any(self, true) && gw_condition_wait(&self->changed, &self->lock, due))
            continue;
        make_round(self, &batch);
    }
    pthread_mutex_unlock(&self->lock);
    gw_span_batch_clear(&batch);
    return NULL;
}

static size_t trace_in(gw_scope *scope, gw_args args)
{
    return (size_t)gw_int_arg(scope, args, 0, 0, GW_MOST_TRACES - 1);
}

static gw_value *serve_open(gw_scope *scope, gw_args args, void *data)
{
    courier *self = data;
    size_t trace = trace_in(scope, args);
    gw_trace_wishes wishes = {.wants_everything = gw_as_bool(scope, gw_arg(scope, args, 1)),
                              .every = gw_int_arg(scope, args, 2, 0, INT64_MAX),
                              .wants_details = gw_as_bool(scope, gw_arg(scope, args, 3))};
    uint32_t collector = gw_request_of(scope)->from;
    pthread_mutex_lock(&self->lock);
    const subscription *old = &self->traces[trace];
    bool is_new =
        gw_ok(scope) && !self->is_finished && (old->collector != collector || old->is_closing);
    if (is_new && !self->has_thread &&
        !(self->has_thread = gw_thread_start(&self->thread, run, self)))
        gw_fail(scope, GW_ERR_LIMIT, "no thread can be started to trace with");
    gw_request *closer = NULL;
    if (is_new && gw_ok(scope)) {
        closer = forget(self, trace);
        self->traces[trace] = (subscription){collector, .serial = ++self->last_serial};
        gw_spans_open(&self->node->spans, self->node->id, trace, wishes);
        pthread_cond_signal(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    answer(closer);
    return NULL;
}

/* With the lock held. */
static void begin_closing(courier *self, size_t trace)
{
    gw_spans_close(&self->node->spans, trace);
    self->traces[trace].is_closing = self->traces[trace].collector != 0;
    pthread_cond_signal(&self->changed);
}

static gw_value *serve_close(gw_scope *scope, gw_args args, void *data)
{
    courier *self = data;
    size_t trace = trace_in(scope, args);
    pthread_mutex_lock(&self->lock);
    subscription *open = &self->traces[trace];
    if (gw_ok(scope) && open->collector == gw_request_of(scope)->from && !open->closer) {
        open->closer = gw_request_defer(scope);
        begin_closing(self, trace);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static gw_value *serve_clock(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    return gw_list(scope, GW_ARGS(gw_int(scope, gw_now()), gw_int(scope, gw_wall_clock())));
}

void gw_courier_finish(gw_node *node)
{
    courier *self = gw_node_service(node, &courier_service);
    pthread_mutex_lock(&self->lock);
    bool has_thread = self->has_thread && !self->is_finished;
    self->is_finished = true;
    for (size_t trace = 0; trace < GW_MOST_TRACES; trace++)
        begin_closing(self, trace);
    pthread_mutex_unlock(&self->lock);
    if (has_thread)
        pthread_join(self->thread, NULL);
}

static void on_gone(gw_node *node, void *state, uint32_t peer)
{
    (void)node;
    courier *self = state;
    for (size_t trace = 0; trace < GW_MOST_TRACES; trace++) {
        pthread_mutex_lock(&self->lock);
        gw_request *closer = self->traces[trace].collector == peer ? forget(self, trace) : NULL;
        pthread_mutex_unlock(&self->lock);
        answer(closer);
    }
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)state, (void)error;
    gw_courier_finish(node);
}

static const gw_service courier_service = {
    .size = sizeof(courier), .on_gone = on_gone, .on_close = on_close};

bool gw_courier_attach(gw_node *node, gw_error *error)
{
    courier *self = gw_node_attach(node, &courier_service, error);
    if (self)
        self->node = node;
    return self && gw_offer(node, GW_TRACE_OPEN, serve_open, self, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, GW_TRACE_CLOSE, serve_close, self, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, GW_CLOCK, serve_clock, NULL, GW_RUN_IN_ORDER, error);
}
