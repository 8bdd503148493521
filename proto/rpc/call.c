#include "proto/rpc/call.h"

#include "base/text.h"
#include "proto/rpc/arrivals.h"
#include "proto/rpc/events.h"

void gw_reply_arrived(gw_decoder *decoder, const gw_delivery *delivery, const gw_envelope *envelope,
                      gw_fields *fields)
{
    gw_scope *scope = decoder->scope;
    gw_node *node = scope->node;
    pthread_mutex_lock(&node->lock);
    node->round_trips += decoder->from != node->id;
    gw_admission_hear_limit(node, decoder->from, envelope->limit);
    gw_future *future = gw_dict_get(&node->pending, GW_KEY_OF(envelope->call));
    future = future && future->to == decoder->from ? gw_object_retain(future) : NULL;
    if (future)
        future->cause.span = envelope->span;
    pthread_mutex_unlock(&node->lock);

    /* A reply that comes too late is still read, so that its references are settled. */
    gw_value *result = NULL;
    decoder->device = future ? (gw_device)future->device : GW_DEVICE_CPU;
    scope->context = future ? gw_object_retain(future->context) : NULL;
    if (gw_ok(scope) && envelope->kind == GW_MESSAGE_ERROR) {
        gw_read_error(fields, &scope->error);
    } else {
        if (!fields->left)
            gw_fail(scope, GW_ERR_PROTOCOL, "the reply has no result");
        const gw_parts *parts = &delivery->message;
        if (future && future->landing && delivery->transfer && parts->count == 2 && parts->items[1])
            gw_buffer_adopt(parts->items[1], future->landing); /* before any of it has come */
        result = gw_decode(decoder, gw_read_object(fields));
        if (future && delivery->transfer)
            gw_arrivals_add_reply(scope, decoder->from, delivery->transfer, future, result);
        scope->error.outcome = GW_OUTCOME_UNKNOWN;
    }
    if (future && !(gw_ok(scope) && delivery->transfer))
        gw_future_finish(future, gw_ok(scope) ? result : NULL, &scope->error);
    gw_object_release(future);
}

gw_time gw_call_deadline(const gw_scope *scope)
{
    return scope->has_deadline ? scope->deadline
                               : gw_deadline_after(scope->node->settings.timeout_ms);
}

void gw_locate_call(gw_error *error, gw_node *node, uint32_t to, const char *function)
{
    if (error->status != GW_OK && *function && !to)
        gw_error_locate(error, "'%s'", function);
    else if (error->status != GW_OK && *function)
        gw_error_locate(error, "'%s' on %s", function, gw_node_name_of(node, to));
}

/* With a future, that is pending from before the request can be answered. */
static void try_posting(gw_scope *scope, uint32_t to, const char *function,
                        const gw_delivery *request, gw_future *future, gw_haste haste)
{
    gw_node *node = scope->node;
    pthread_mutex_lock(&node->lock);
    bool can_go = future && !future->done.is_open
                      ? gw_future_enter(future, &scope->error)
                      : gw_node_can_reach_locked(node, to, &scope->error);
    if (can_go && to == node->id)
        gw_node_visit(node, request);
    else if (can_go && !gw_transport_send(node->transport, to, &request->message, haste))
        gw_scope_no_memory(scope);
    else if (can_go)
        gw_driver_note_call(node);
    if (can_go && to != node->id)
        gw_history_note(node, false, to, function);
    pthread_mutex_unlock(&node->lock);
}

/* Takes the message, whose references have been counted as sent by now. */
static void post(gw_scope *scope, uint32_t to, const char *function, gw_parts message,
                 gw_future *future, gw_haste haste)
{
    gw_patience patience = {0};
    if (!gw_ok(scope))
        return;
    do
        try_posting(scope, to, function, &(gw_delivery){.message = message}, future, haste);
    while (gw_outwait_shortage(&patience, &scope->error));
    gw_parts_clear(&message);
}

static void begin_span(gw_scope *sender, gw_span *span, uint32_t to, gw_envelope *envelope,
                       gw_call_style style)
{
    if (!gw_span_begin(sender, span, GW_SPAN_CALL))
        return;
    span->peer = to;
    span->style = (uint8_t)style;
    envelope->span = span->id;
    envelope->traces = sender->traces;
}

/* Before the message goes, so that nothing that it causes can be collected without it. */
static void end_span(gw_scope *sender, gw_span *span, const gw_envelope *envelope,
                     const gw_parts *message)
{
    if (span->traces)
        span->amount = gw_parts_size(message);
    gw_span_end(sender, span, envelope->function);
}

static void init_sender(gw_scope *sender, const gw_scope *scope, gw_call_flags flags)
{
    gw_scope_init_child(sender, scope);
    if (flags != GW_WITH_CONTEXT) {
        gw_object_release(sender->context);
        sender->context = NULL;
    }
    sender->deadline = gw_call_deadline(scope);
    sender->has_deadline = true;
}

static bool name_call(gw_scope *sender, const char *function, char name[GW_MAX_FUNCTION_NAME + 1])
{
    if (!gw_text_check_name(function, GW_MAX_FUNCTION_NAME, "function", &sender->error))
        return false;
    gw_text_copy(name, GW_MAX_FUNCTION_NAME + 1, function);
    return true;
}

static gw_parts write_request(gw_scope *sender, uint32_t to, gw_envelope *envelope, gw_args args)
{
    gw_node *node = sender->node;
    envelope->timeout_ms = gw_milliseconds_until(sender->deadline);
    if (!envelope->timeout_ms) {
        gw_fail(sender, GW_ERR_TIMEOUT, "the deadline had passed before the call began");
        return (gw_parts){0};
    }
    if (!envelope->call && !envelope->keep) /* nobody would hear that it was too late */
        envelope->timeout_ms = GW_TIMEOUT_NONE;
    if (sender->context)
        envelope->context = node->context_hooks.leaving(sender, to);
    return gw_encode_request(sender, &node->codec, to, envelope, args);
}

static void send_call(gw_scope *sender, uint32_t to, gw_envelope *envelope, gw_args args,
                      gw_call_flags flags, gw_future *future, gw_call_style style)
{
    if (!gw_values_present(sender, args))
        return;
    gw_span span;
    begin_span(sender, &span, to, envelope, style);
    if (future && envelope->span)
        future->span = envelope->span;
    bool has_room = flags == GW_AS_CONTROL || gw_admission_obtain(sender, to, args, envelope);
    gw_parts message = has_room ? write_request(sender, to, envelope, args) : (gw_parts){0};
    end_span(sender, &span, envelope, &message);
    post(sender, to, envelope->function, message, future, GW_PROMPTLY);
    if (has_room && !gw_ok(sender))
        gw_admission_give_back(sender->node, to, envelope);
}

typedef struct manner {
    gw_call_flags flags;
    gw_call_style style;
    gw_buffer *landing; /* may be NULL */
    const char *alias;  /* may be NULL */
} manner;

static gw_future *start_call(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                             manner how)
{
    gw_future *future = gw_future_create(scope, GW_FUTURE_CALL);
    if (!future)
        return NULL;
    gw_scope sender;
    gw_envelope envelope = {.call = future->number};
    init_sender(&sender, scope, how.flags);
    future->context = gw_object_retain(sender.context);
    future->to = to;
    future->landing = gw_object_retain(how.landing);
    future->started_at = gw_rough_now();
    future->deadline = sender.deadline;
    future->is_unseen = !scope->spans;
    if (name_call(&sender, function, envelope.function)) {
        gw_text_copy(future->function, sizeof future->function, how.alias ? how.alias : function);
        send_call(&sender, to, &envelope, args, how.flags, future, how.style);
    }
    if (!gw_ok(&sender))
        gw_future_finish(future, NULL, &sender.error);
    gw_scope_clear(&sender);
    return future;
}

gw_future *gw_call_into(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                        gw_call_flags flags, gw_buffer *landing)
{
    return start_call(scope, to, function, args, (manner){flags, GW_STYLE_ASYNC, landing, NULL});
}

gw_future *gw_call_known_as(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                            const char *alias)
{
    return start_call(scope, to, function, args,
                      (manner){GW_WITH_CONTEXT, GW_STYLE_ASYNC, NULL, alias});
}

gw_future *gw_call_start(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                         gw_call_flags flags)
{
    return gw_call_into(scope, to, function, args, flags, NULL);
}

gw_future *gw_call_prepare(gw_scope *scope, const char *function)
{
    gw_future *future = gw_future_create(scope, GW_FUTURE_CALL);
    if (!future)
        return NULL;
    gw_error error;
    error.status = GW_OK;
    future->started_at = gw_rough_now();
    future->deadline = gw_call_deadline(scope);
    future->is_unseen = !scope->spans;
    gw_text_copy(future->function, sizeof future->function, function);
    pthread_mutex_lock(&scope->node->lock);
    if (!(future->outlives_callee = gw_future_enter(future, &error)))
        gw_future_finish_locked(future, NULL, &error);
    pthread_mutex_unlock(&scope->node->lock);
    return future;
}

void gw_call_aim(gw_scope *scope, gw_future *future, uint32_t to, gw_args args, gw_call_flags flags)
{
    gw_node *node = future->node;
    pthread_mutex_lock(&node->lock);
    bool has_gone_before = future->to;
    bool is_wanted = !future->done.is_open;
    if (is_wanted && gw_ok(scope))
        future->to = to;
    future->outlives_callee &= gw_ok(scope);
    pthread_mutex_unlock(&node->lock);
    if (!is_wanted)
        return;
    gw_scope sender;
    gw_envelope envelope = {.call = future->number};
    init_sender(&sender, scope, flags);
    sender.deadline = future->deadline;
    memcpy(envelope.function, future->function, sizeof envelope.function);
    send_call(&sender, to, &envelope, args, flags, future, GW_STYLE_ASYNC);
    if (!gw_ok(&sender)) {
        sender.error.outcome = has_gone_before ? GW_OUTCOME_UNKNOWN : GW_DID_NOT_RUN;
        gw_future_finish(future, NULL, &sender.error);
    }
    gw_scope_clear(&sender);
}

void gw_call_one_way(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                     uint64_t keep)
{
    if (!gw_node_of(scope))
        return;
    gw_scope sender;
    gw_envelope envelope = {.keep = keep};
    init_sender(&sender, scope, GW_WITH_CONTEXT);
    if (name_call(&sender, function, envelope.function))
        send_call(&sender, to, &envelope, args, GW_WITH_CONTEXT, NULL,
                  keep ? GW_STYLE_REMOTE : GW_STYLE_ONE_WAY);
    gw_locate_call(&sender.error, scope->node, to, envelope.function);
    gw_scope_leave_child(&sender, scope, NULL);
}

static bool notify(gw_scope *scope, uint32_t to, const char *function, gw_args args, bool is_traced,
                   gw_haste haste)
{
    gw_scope sender;
    gw_envelope envelope = {.timeout_ms = GW_TIMEOUT_NONE};
    gw_text_copy(envelope.function, sizeof envelope.function, function);
    init_sender(&sender, scope, GW_AS_CONTROL);
    sender.spans = is_traced ? sender.spans : NULL;
    gw_span span;
    begin_span(&sender, &span, to, &envelope, GW_STYLE_ONE_WAY);
    gw_patience patience = {0};
    gw_parts message;
    do
        message = gw_encode_request(&sender, &sender.node->codec, to, &envelope, args);
    while (gw_ok(scope) && gw_outwait_shortage(&patience, &sender.error));
    end_span(&sender, &span, &envelope, &message);
    post(&sender, to, function, message, NULL, haste);
    gw_scope_clear(&sender);
    if (sender.error.status == GW_ERR_LIMIT)
        gw_scope_fail_with(scope, &sender.error);
    return sender.error.status != GW_ERR_NO_MEMORY;
}

bool gw_notify(gw_scope *scope, uint32_t to, const char *function, gw_args args)
{
    return notify(scope, to, function, args, false, GW_AT_LEISURE);
}

bool gw_notify_traced(gw_scope *scope, uint32_t to, const char *function, gw_args args)
{
    return notify(scope, to, function, args, true, GW_AT_LEISURE);
}

bool gw_notify_promptly(gw_scope *scope, uint32_t to, const char *function, gw_args args)
{
    return notify(scope, to, function, args, true, GW_PROMPTLY);
}

bool gw_notify_numbers(gw_node *node, uint32_t to, const char *function, const uint64_t *numbers,
                       size_t count)
{
    gw_scope scope;
    gw_scope_init_on(&scope, node);
    gw_patience patience = {0};
    gw_row args;
    do {
        args = (gw_row){.scope = &scope};
        for (size_t i = 0; i < count; i++)
            gw_row_add(&args, gw_int(&scope, (int64_t)numbers[i]));
    } while (gw_outwait_shortage(&patience, &scope.error));
    bool had_memory = gw_notify(&scope, to, function, gw_row_args(&args));
    gw_scope_clear(&scope);
    return had_memory;
}

gw_value *gw_call_and_wait(gw_scope *scope, uint32_t to, const char *function, gw_args args,
                           gw_call_flags flags)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope call; /* so that a long-lived scope collects results but not futures */
    gw_scope_init_child(&call, scope);
    if (!GW_RESERVE(scope->owned, 1)) /* now, while a failure still means that it did not run */
        gw_scope_no_memory(&call);
    manner how = {flags, GW_STYLE_SYNC, NULL, NULL};
    gw_value *result = gw_wait(&call, start_call(&call, to, function, args, how));
    return gw_scope_leave_child(&call, scope, result);
}

bool gw_head_may_have_moved(gw_scope *scope, gw_scope *attempt, gw_time deadline)
{
    enum { PAUSE_MS = 2 };
    gw_node *node = scope->node;
    if (attempt->error.status != GW_ERR_PEER_LOST || !gw_ok(scope) || !gw_job_has_archive(node) ||
        gw_deadline_after(2 * (int64_t)PAUSE_MS) >= deadline)
        return false;
    attempt->error = (gw_error){0};
    return gw_pool_pause(attempt, PAUSE_MS);
}

gw_value *gw_call_head(gw_scope *scope, const char *function, gw_args args)
{
    if (!gw_node_of(scope))
        return NULL;
    gw_scope call;
    gw_scope_init_child(&call, scope);
    call.deadline = gw_call_deadline(scope);
    call.has_deadline = true;
    gw_value *result;
    do
        result = gw_call_and_wait(&call, call.node->head, function, args, GW_AS_CONTROL);
    while (gw_head_may_have_moved(scope, &call, call.deadline));
    return gw_scope_leave_child(&call, scope, result);
}

gw_value *gw_call(gw_scope *scope, const char *to, const char *function, gw_args args)
{
    return gw_call_and_wait(scope, gw_node_find(scope, to), function, args, GW_WITH_CONTEXT);
}

gw_future *gw_call_async(gw_scope *scope, const char *to, const char *function, gw_args args)
{
    if (!gw_ok(scope))
        return NULL;
    uint32_t id = gw_node_find(scope, to);
    if (id)
        return gw_call_start(scope, id, function, args, GW_WITH_CONTEXT);
    gw_error unknown = scope->error; /* which is the future's, and not the scope's */
    scope->error.status = GW_OK;
    return gw_future_finished(scope, NULL, &unknown);
}

void gw_send(gw_scope *scope, const char *to, const char *function, gw_args args)
{
    gw_call_one_way(scope, gw_node_find(scope, to), function, args, 0);
}
