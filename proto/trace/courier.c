#include "proto/trace/courier.h"

#include "base/thread.h"
#include "proto/rpc/request.h"
#include "proto/trace/messages.h"
#include "proto/trace/shipping.h"

typedef struct subscription {
    uint32_t collector; /* 0 if the trace is not open here */
    bool is_closing;
    uint64_t serial;
    gw_request *closer; /* deferred */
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
static void make_round(courier *self, gw_span_batch *batch, gw_shipping *shipping)
{
    subscription round[GW_MOST_TRACES];
    memcpy(round, self->traces, sizeof round);
    gw_spans_swap(&self->node->spans, batch);
    for (size_t trace = 0; trace < GW_MOST_TRACES; trace++) {
        const subscription *to = &round[trace];
        pthread_mutex_unlock(&self->lock);
        if (shipping[trace].serial != to->serial) {
            gw_shipping_clear(&shipping[trace]);
            shipping[trace] = (gw_shipping){to->serial, trace, .collector = to->collector};
        }
        if (to->collector)
            gw_ship_spans(self->node, &shipping[trace], batch, to->is_closing);
        pthread_mutex_lock(&self->lock);
        bool is_over = to->is_closing && self->traces[trace].serial == to->serial;
        gw_request *closer = is_over ? forget(self, trace) : NULL;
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

/* With the lock held. */
static void deliver_while_any_is_open(courier *self)
{
    gw_span_batch batch = {0};
    gw_shipping shipping[GW_MOST_TRACES] = {{0}};
    while (has_any(self, false)) {
        gw_time due = gw_deadline_after(GW_TICK_MS);
        while (!has_any(self, true) && gw_condition_wait(&self->changed, &self->lock, due))
            continue;
        make_round(self, &batch, shipping);
    }
    gw_span_batch_clear(&batch);
    gw_spans_swap(&self->node->spans, &batch); /* for the recorder's memory */
    gw_span_batch_clear(&batch);
    pthread_mutex_unlock(&self->lock);
    for (size_t trace = 0; trace < GW_MOST_TRACES; trace++)
        gw_shipping_clear(&shipping[trace]);
    pthread_mutex_lock(&self->lock);
}

static void *run(void *argument)
{
    courier *self = argument;
    pthread_setname_np(pthread_self(), "gradwire trace");
    pthread_mutex_lock(&self->lock);
    while (has_any(self, false) || !self->is_finished) {
        if (has_any(self, false))
            deliver_while_any_is_open(self);
        else
            pthread_cond_wait(&self->changed, &self->lock);
    }
    pthread_mutex_unlock(&self->lock);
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
