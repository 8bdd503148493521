#include "proto/trace/collector.h"

#include "base/options.h"
#include "base/text.h"
#include "io/trace/journal.h"
#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "proto/trace/courier.h"
#include "proto/trace/messages.h"
#include "proto/trace/numbers.h"

#include <gradwire/trace.h>
#include <inttypes.h>

typedef struct collection {
    gw_object object;
    gw_scope memory; /* it owns the journal */
    gw_journal *journal;
    size_t number;
    uint64_t claim; /* on that */
    gw_trace_wishes wishes;
    gw_span own_span;           /* of the scope, if that is what is traced */
    GW_ARRAY(uint32_t) members; /* that it was opened on; under the service's lock */
} collection;

typedef struct collector {
    pthread_mutex_t lock;
    collection *active[GW_MOST_TRACES];
    collection *of_job; /* held */
} collector;

static const gw_service collector_service;

static void destroy_collection(void *self)
{
    collection *trace = self;
    gw_scope_clear(&trace->memory);
    GW_CLEAR(trace->members);
}

static collection *create_collection(const char *file, gw_trace_wishes wishes, gw_error *error)
{
    collection *trace = gw_object_create(sizeof *trace, destroy_collection);
    if (!trace) {
        gw_error_no_memory(error);
        return NULL;
    }
    gw_scope_init(&trace->memory, NULL, NULL);
    trace->wishes = wishes;
    if ((trace->journal = gw_journal_open(&trace->memory, file)))
        return trace;
    gw_error_copy(error, &trace->memory.error);
    gw_object_release(trace);
    return NULL;
}

static gw_journal_entry entry_for(gw_node *node, uint32_t id)
{
    const gw_member *member = gw_node_member(node, id);
    gw_journal_entry entry = {id, .position = member ? gw_member_position(member) : INT64_MAX};
    gw_text_copy(entry.name, sizeof entry.name, gw_node_name_of(node, id));
    return entry;
}

static gw_value *serve_spans(gw_scope *scope, gw_args args, void *data)
{
    const int64_t far = GW_LATEST_TRACE_TIME;
    collector *state = data;
    size_t number = (size_t)gw_int_arg(scope, args, 0, 0, GW_MOST_TRACES - 1);
    const void *spans = gw_tensor_data(scope, gw_arg(scope, args, 1), GW_U8);
    size_t text_size = 0;
    const char *text = gw_as_bytes(scope, gw_arg(scope, args, 2), &text_size);
    gw_journal_entry entry = entry_for(scope->node, gw_request_of(scope)->from);
    entry.dropped = gw_int_arg(scope, args, 3, 0, INT32_MAX);
    gw_args clock = gw_list_arg(scope, args, 4);
    entry.clock = (gw_clock_sample){gw_int_arg(scope, clock, 0, 0, far),
                                    gw_int_arg(scope, clock, 1, -far, far),
                                    gw_int_arg(scope, clock, 2, -far, far)};
    entry.is_last = gw_as_bool(scope, gw_arg(scope, args, 5));
    size_t size = gw_ok(scope) ? ((const gw_tensor *)args.items[1])->count : 0;
    if (size > GW_MOST_BODY_BYTES || size % sizeof(gw_span) || (uintptr_t)spans % sizeof(int64_t))
        gw_fail(scope, GW_ERR_INVALID, "%zu bytes are not a batch of spans", size);
    if (!gw_ok(scope))
        return NULL;
    entry.span_count = (int64_t)(size / sizeof(gw_span));
    entry.text_size = (int64_t)text_size;
    pthread_mutex_lock(&state->lock);
    collection *trace = gw_object_retain(state->active[number]);
    pthread_mutex_unlock(&state->lock);
    bool has_room = trace && gw_journal_add(trace->journal, entry, spans, text);
    gw_object_release(trace);
    return gw_bool(scope, has_room);
}

static gw_args terms_of(gw_scope *scope, const collection *trace)
{
    gw_trace_wishes wishes = trace->wishes;
    return gw_items(scope, gw_list(scope, GW_ARGS(gw_int(scope, (int64_t)trace->number),
                                                  gw_bool(scope, wishes.wants_everything),
                                                  gw_int(scope, wishes.every),
                                                  gw_bool(scope, wishes.wants_details))));
}

static void on_joined(gw_node *node, void *data, const gw_member *member)
{
    collector *state = data;
    pthread_mutex_lock(&state->lock); /* so that no opening can follow its closing */
    for (size_t number = 0; number < GW_MOST_TRACES; number++) {
        collection *trace = state->active[number];
        if (!trace || gw_is_visitor(member) || !GW_PUSH(trace->members, member->id))
            continue;
        gw_scope scope;
        gw_scope_init_unseen(&scope, node);
        gw_notify(&scope, member->id, GW_TRACE_OPEN, terms_of(&scope, trace));
        gw_scope_clear(&scope);
    }
    pthread_mutex_unlock(&state->lock);
}

/* One that fails or is silent is left out, and the trace shows that it is incomplete. */
static void call_living(gw_node *node, collection *trace, const char *function, int64_t patience_ms)
{
    collector *state = gw_node_service(node, &collector_service);
    gw_scope scope;
    gw_scope_init_unseen(&scope, node);
    scope.has_deadline = true;
    scope.deadline = gw_deadline_after(patience_ms);
    gw_member_list living = gw_node_list_living(&scope);
    gw_args terms = terms_of(&scope, trace);
    for (size_t i = 0; i < living.count; i++) {
        uint32_t id = living.items[i]->id;
        if (gw_is_visitor(living.items[i]) && id != node->id)
            continue;
        pthread_mutex_lock(&state->lock);
        (void)GW_PUSH(trace->members, id);
        pthread_mutex_unlock(&state->lock);
        gw_call_start(&scope, id, function, terms, GW_AS_CONTROL);
    }
    gw_scope_clear(&scope); /* which waits for them */
}

static void gather_the_rest(gw_node *node, collection *trace)
{
    call_living(node, trace, GW_TRACE_CLOSE, node->settings.silence_ms);
}

static void write_file(gw_node *node, collection *trace, gw_error *error)
{
    collector *state = gw_node_service(node, &collector_service);
    pthread_mutex_lock(&state->lock);
    if (state->active[trace->number] == trace)
        state->active[trace->number] = NULL;
    pthread_mutex_unlock(&state->lock);
    /* So that the file names even those that sent nothing. */
    GW_EACH_OF (const uint32_t, id, trace->members)
        gw_journal_add(trace->journal, entry_for(node, *id), NULL, NULL);
    gw_scope writing;
    gw_scope_init(&writing, NULL, NULL);
    gw_journal_finish(&writing, trace->journal);
    gw_scope_clear(&writing);
    gw_error_copy(error, &writing.error);
}

static void release_number(gw_node *node, uint64_t claim)
{
    gw_notify_numbers(node, node->head, GW_TRACE_RELEASE, &claim, 1);
}

static void end_with_scope(gw_scope *scope, void *argument)
{
    collection *trace = argument;
    gw_span_end(scope, &trace->own_span, "traced scope");
    gather_the_rest(scope->node, trace);
    write_file(scope->node, trace, &scope->error);
    release_number(scope->node, trace->claim);
}

static gw_trace_wishes wishes_for(int64_t every, bool whole_job, bool details)
{
    return (gw_trace_wishes){
        .wants_everything = whole_job && !every, .wants_details = details, .every = every};
}

static size_t reserve_number(gw_scope *scope, uint64_t claim)
{
    gw_scope asking;
    gw_scope_init_child(&asking, scope);
    asking.spans = NULL;
    gw_value *answer = gw_call_and_wait(&asking, asking.node->head, GW_TRACE_RESERVE,
                                        GW_ARGS(gw_int(&asking, (int64_t)claim)), GW_AS_CONTROL);
    size_t number = (size_t)gw_int_arg(&asking, GW_ARGS(answer), 0, 0, GW_MOST_TRACES - 1);
    gw_scope_leave_child(&asking, scope, NULL);
    return number;
}

static collection *begin_collecting(gw_scope *scope, const char *file, gw_trace_wishes wishes)
{
    gw_node *node = scope->node;
    uint64_t claim = ++node->last_call;
    size_t number = reserve_number(scope, claim);
    collection *trace = gw_ok(scope) && GW_RESERVE(scope->owned, 1) && GW_RESERVE(scope->at_end, 1)
                            ? create_collection(file, wishes, &scope->error)
                            : NULL;
    if (!gw_scope_own(scope, trace) || !trace || !gw_scope_at_end(scope, end_with_scope, trace)) {
        release_number(node, claim);
        return NULL;
    }
    collector *state = gw_node_service(node, &collector_service);
    trace->number = number;
    trace->claim = claim;
    pthread_mutex_lock(&state->lock);
    state->active[number] = trace;
    pthread_mutex_unlock(&state->lock);
    enum { OPENING_MS = 2000 }; /* one that is slower still opens it, but misses the start */
    call_living(node, trace, GW_TRACE_OPEN, OPENING_MS);
    return trace;
}

bool gw_trace_wants_details(const gw_scope *scope)
{
    return scope && gw_span_wants_details(scope, &(gw_span){.traces = gw_traces_of(scope)});
}

void gw_trace(gw_scope *scope, const char *file, const gw_trace_options *options)
{
    gw_trace_options given = GW_TRACE_OPTIONS();
    if (!gw_node_of(scope) || !gw_options_read(&given, options, "GW_TRACE_OPTIONS", &scope->error))
        return;
    if (!file || !*file)
        gw_fail(scope, GW_ERR_INVALID, "the trace's file has no name");
    if (given.every < 0)
        gw_fail(scope, GW_ERR_INVALID, "a trace cannot be of every %" PRId64 " steps", given.every);
    collection *trace =
        gw_ok(scope)
            ? begin_collecting(scope, file, wishes_for(given.every, given.whole_job, given.details))
            : NULL;
    if (!trace || given.every || given.whole_job || !scope->spans)
        return;
    gw_traces own = (gw_traces)(1U << trace->number);
    scope->traces |= own;
    gw_span_start(scope->spans, &trace->own_span, scope->is_step ? GW_SPAN_STEP : GW_SPAN_LABEL,
                  own);
}

void gw_tracing_finish(gw_node *node)
{
    collector *state = gw_node_service(node, &collector_service);
    if (state->of_job)
        gather_the_rest(node, state->of_job);
    gw_courier_finish(node);
}

static void on_close(gw_node *node, void *data, gw_error *error)
{
    collector *state = data;
    if (state->of_job)
        write_file(node, state->of_job, error);
    gw_object_release(state->of_job);
}

static const gw_service collector_service = {
    .size = sizeof(collector), .on_joined = on_joined, .on_close = on_close};

bool gw_tracing_attach(gw_node *node, gw_error *error)
{
    const gw_settings *settings = &node->settings;
    collector *state = gw_node_attach(node, &collector_service, error);
    if (!state || !gw_offer(node, GW_TRACE_SPANS, serve_spans, state, GW_RUN_AS_CONTROL, error) ||
        !gw_courier_attach(node, error) ||
        (gw_may_be_head(settings) && !gw_trace_numbers_attach(node, error)))
        return false;
    if (!settings->trace_file)
        return true;
    state->active[GW_JOBS_TRACE] = state->of_job =
        create_collection(settings->trace_file,
                          wishes_for(settings->trace_every, true, settings->trace_details), error);
    return state->of_job;
}
