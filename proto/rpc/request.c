#include "proto/rpc/request.h"

#include "base/log.h"
#include "base/text.h"
#include "kernels/cpu/team.h"
#include "proto/rpc/arrivals.h"
#include "proto/rpc/call.h"
#include "proto/rpc/events.h"

static bool is_reserved(const char *name)
{
    return strncmp(name, "gw.", 3) == 0;
}

bool gw_offer(gw_node *node, const char *name, gw_function *function, void *data, gw_run_mode mode,
              gw_error *error)
{
    gw_offering *offering = malloc(sizeof *offering);
    if (!offering)
        return gw_error_no_memory(error);
    *offering = (gw_offering){.function = function, .data = data, .mode = mode};
    bool has_lanes = mode == GW_RUN_IN_LANE || mode == GW_RUN_IN_CONTROL_LANE;
    offering->pace.takes_turns = (node->settings.functions_take_turns && !is_reserved(name)) ||
                                 (has_lanes && gw_cpu_team_size() <= 1);
    pthread_mutex_lock(&node->lock);
    bool is_taken = gw_dict_get(&node->functions, gw_text_key(name)) != NULL;
    bool is_added = !is_taken && gw_dict_put(&node->functions, gw_text_key(name), offering);
    pthread_mutex_unlock(&node->lock);
    if (is_added)
        return true;
    free(offering);
    if (is_taken)
        gw_error_set(error, GW_ERR_EXISTS, "the function '%s' is already registered", name);
    return gw_error_no_memory(error);
}

void gw_offering_destroy(void *offering)
{
    free(((gw_offering *)offering)->pace.timings);
    free(offering);
}

gw_status gw_register(gw_node *node, const char *name, gw_function *function, void *data)
{
    if (!node)
        return gw_error_repeat_last();
    gw_error error = {0};
    if (!gw_text_check_name(name, GW_MAX_FUNCTION_NAME, "function", &error))
        return gw_error_report(&error);
    if (is_reserved(name))
        gw_error_set(&error, GW_ERR_INVALID, "'%s': names that start with \"gw.\" are reserved",
                     name);
    else if (strchr(name, '#'))
        gw_error_set(&error, GW_ERR_INVALID, "'%s': a '#' in a name starts a caller's remark",
                     name);
    else if (!function)
        gw_error_set(&error, GW_ERR_INVALID, "the function for '%s' is NULL", name);
    else
        gw_offer(node, name, function, data, GW_RUN_ON_POOL, &error);
    return gw_error_report(&error);
}

gw_request *gw_request_of(gw_scope *scope)
{
    return GW_CONTAINER_OF(scope, gw_request, task.scope);
}

/* False only for lack of memory. */
static bool try_replying(gw_node *node, uint32_t to, const gw_delivery *reply)
{
    gw_error unsent; /* the caller is gone */
    unsent.status = GW_OK;
    bool had_memory = true;
    pthread_mutex_lock(&node->lock);
    if (gw_node_can_reach_locked(node, to, &unsent)) {
        if (to == node->id)
            gw_node_visit(node, reply);
        else
            had_memory = gw_transport_send(node->transport, to, &reply->message, GW_PROMPTLY);
    }
    pthread_mutex_unlock(&node->lock);
    return had_memory;
}

static void send_reply(gw_node *node, uint32_t to, gw_parts message)
{
    gw_delivery reply = {.message = message};
    gw_patience patience = {0};
    while (message.count && !try_replying(node, to, &reply) && gw_wait_for_memory(&patience))
        continue;
    gw_parts_clear(&reply.message);
}

static void reply_with_error(gw_node *node, uint32_t to, const gw_envelope *request,
                             const gw_error *error)
{
    bool goes_unheard =
        !request->call && error->status != GW_ERR_CLOSED && error->status != GW_ERR_PEER_LOST;
    node->failed_requests++;
    gw_log_at(&node->log, goes_unheard ? GW_LOG_WARNING : GW_LOG_DEBUG, "'%s' from %s failed: %s",
              request->function, gw_node_name_of(node, to), error->text);
    if (!request->call)
        return;
    gw_scope scope;
    gw_scope_init_on(&scope, node);
    gw_patience patience = {0};
    do
        send_reply(node, to, gw_encode_error(&scope, request, error));
    while (gw_outwait_shortage(&patience, &scope.error));
    gw_scope_clear(&scope);
}

static void keep_result(gw_request *request, gw_value *result)
{
    gw_scope *scope = &request->task.scope;
    result = result ? result : gw_nil(scope);
    gw_error_locate(&scope->error, "'%s' was to create it", request->envelope.function);
    scope->node->keeper_hooks.keep(request->place, result, &scope->error);
    gw_object_release(request->place);
    request->place = NULL;
}

/* `served_in` is the span of the work that made it, or 0 for what this thread is in. */
static void reply(gw_request *request, gw_value *result, uint64_t served_in)
{
    gw_scope *scope = &request->task.scope;
    gw_node *node = scope->node;
    gw_envelope *envelope = &request->envelope;
    gw_span span;
    span.traces = 0;
    if ((envelope->call || request->place) && gw_span_begin(scope, &span, GW_SPAN_REPLY)) {
        gw_span_follow(&span, (gw_cause){served_in, span.start});
        span.origin = request->call_span;
        span.peer = request->from;
    }
    envelope->span = gw_span_id(&span);
    envelope->limit = gw_admission_leave(request);
    gw_parts message = gw_ok(scope) && envelope->call
                           ? gw_encode_result(scope, &node->codec, request->from, envelope, result)
                           : (gw_parts){0};
    if (span.traces)
        span.amount = gw_parts_size(&message);
    gw_span_end(scope, &span, envelope->function);
    if (request->place) {
        keep_result(request, result);
    } else if (gw_ok(scope)) {
        send_reply(node, request->from, message);
    } else {
        scope->error.outcome = request->has_run ? GW_RAN_AND_FAILED : GW_DID_NOT_RUN;
        reply_with_error(node, request->from, envelope, &scope->error);
    }
}

gw_request *gw_request_defer_locked(gw_scope *scope)
{
    gw_request *request = gw_request_of(scope);
    request->is_deferred = true;
    gw_task_register(&request->task);
    return gw_object_retain(request);
}

gw_request *gw_request_defer(gw_scope *scope)
{
    pthread_mutex_lock(&scope->node->lock);
    gw_request *request = gw_request_defer_locked(scope);
    pthread_mutex_unlock(&scope->node->lock);
    return request;
}

void gw_request_finish(gw_request *request, gw_value *result)
{
    reply(request, result, 0);
    gw_object_release(request);
}

void gw_request_release(gw_request *request, gw_value *result)
{
    reply(request, result, request->task.span);
    gw_object_release(request);
}

static gw_value *work(gw_task *task)
{
    gw_request *request = (gw_request *)task;
    gw_scope *scope = &task->scope;
    gw_envelope *envelope = &request->envelope;
    gw_spans *spans = scope->spans; /* the scope is another thread's once the request is deferred */
    gw_span span;
    if (gw_span_begin(scope, &span, GW_SPAN_SERVE)) {
        gw_span_follow(&span, task->cause);
        span.origin = request->call_span;
        span.peer = request->from;
        task->span = span.id;
    }
    if (scope->deadline != GW_NEVER &&
        (task->started_at ? task->started_at : gw_now()) >= scope->deadline)
        gw_fail(scope, GW_ERR_TIMEOUT, "its deadline passed before it could start");
    request->has_run = gw_ok(scope);
    gw_value *result = request->has_run ? request->offering->function(scope, request->args,
                                                                      request->offering->data)
                                        : NULL;
    gw_admission_leave(request);
    if (span.traces) {
        span.has_failed = !request->is_deferred && !gw_ok(scope);
        gw_span_record(spans, &span, envelope->function, NULL);
    }
    return result;
}

static void finish(gw_task *task, gw_value *result)
{
    if (!((gw_request *)task)->is_deferred)
        reply((gw_request *)task, result, task->span);
}

static void destroy(gw_task *task)
{
    GW_CLEAR(((gw_request *)task)->owners);
}

static const gw_task_type request_type = {work, finish, destroy, .goes_first = false};

void gw_request_await_node(gw_scope *scope, uint32_t owner)
{
    if (!scope->is_tasks_own)
        return;
    gw_request *request = gw_request_of(scope);
    for (size_t i = 0; i < request->owners.count; i++) {
        if (request->owners.items[i] == owner)
            return;
    }
    if (!GW_PUSH(request->owners, owner))
        gw_scope_no_memory(scope);
}

/* Whatever the answer is: a reference whose owner is gone is for the function to find. */
static void follow_owners(gw_request *request)
{
    gw_scope *scope = &request->task.scope;
    for (size_t i = 0; i < request->owners.count; i++) {
        gw_future *ping =
            gw_call_start(scope, request->owners.items[i], "gw.ping", GW_NO_ARGS, GW_AS_CONTROL);
        pthread_mutex_lock(&scope->node->lock);
        if (ping)
            gw_task_follow(&request->task, ping);
        pthread_mutex_unlock(&scope->node->lock);
    }
}

static void read_request(gw_request *request, gw_decoder *decoder, const gw_delivery *delivery,
                         gw_fields *fields)
{
    gw_scope *scope = &request->task.scope;
    const gw_envelope *envelope = &request->envelope;
    scope->task = (gw_id){request->from, envelope->call};
    scope->is_tasks_own = true;
    if (!is_reserved(envelope->function))
        gw_scope_take_node_device(scope);
    scope->traces = envelope->traces ? envelope->traces & scope->spans->open : 0;
    /* The driver reads the clock once for many messages, which is too rough for a trace. */
    gw_time now = delivery->read_at && !gw_traces_of(scope) ? delivery->read_at : gw_now();
    request->task.cause = (gw_cause){envelope->span, now};
    /* What a one-way call starts has the node's timeout, as in a scope of the program's. */
    scope->has_deadline = envelope->call || envelope->keep;
    scope->deadline = gw_later_by(now, envelope->timeout_ms - delivery->age_ms);
    if (envelope->keep && gw_ok(scope))
        request->place =
            scope->node->keeper_hooks.expect(scope, (gw_id){request->from, envelope->keep});
    if (envelope->context.node && gw_ok(scope))
        scope->node->context_hooks.arriving(scope, request->from, envelope->context);
    /* The arguments are read even if there is no such function, to settle their references. */
    decoder->scope = scope;
    const msgpack_object *args = gw_read_object(fields);
    bool is_notice = gw_ok(scope) && !scope->has_deadline && !scope->context &&
                     decoder->parts->count == 1; /* whose sender would never learn of a failure */
    do
        request->args = gw_decode_args(decoder, args);
    while (is_notice && !decoder->has_settled_claims &&
           gw_outwait_shortage(&decoder->patience, &scope->error));
    if (fields->left && gw_ok(scope) && !gw_read_nil(fields))
        gw_read_origin(scope, fields, gw_node_name_of(scope->node, request->from),
                       envelope->function, gw_node_name_of(scope->node, scope->node->id));
}

/* Above the turns of callers and of gw_in_turn. */
static uint64_t lane_of(const gw_request *request, bool is_control)
{
    const gw_value *first = request->args.count ? request->args.items[0] : NULL;
    uint16_t number = first && first->kind == GW_INT ? (uint16_t)((gw_scalar *)first)->integer : 0;
    return (uint64_t)(2 + is_control) << 62 | (uint64_t)number << 32 | request->from;
}

/* With the lock held. Returns whether the request is to run on this thread, now. */
static bool schedule(gw_request *request, uint64_t transfer)
{
    gw_task *task = &request->task;
    gw_scope *scope = &task->scope;
    gw_node *node = scope->node;
    gw_run_mode mode = request->offering ? request->offering->mode : GW_RUN_IN_ORDER;
    bool is_local = request->from == node->id;
    bool is_control = mode >= GW_RUN_AS_CONTROL;
    if (is_control && !request->envelope.span) /* such as what tracing itself sends */
        scope->spans = NULL;
    if (node->stage == GW_NODE_OVER || (node->stage == GW_NODE_CLOSING && !is_control && !is_local))
        gw_fail(scope, GW_ERR_PEER_LOST, "the node is leaving the job");
    if (transfer)
        gw_arrivals_add_request(node, request->from, transfer, task);
    bool is_direct = is_local && (mode == GW_RUN_DIRECTLY_IF_LOCAL || mode == GW_RUN_IN_TURN);
    if (task->holds == 1 && (mode == GW_RUN_IN_ORDER || is_direct || !gw_ok(scope)))
        return true;
    task->pace = request->offering ? &request->offering->pace : NULL;
    if (!is_control)
        gw_task_count(task);
    if (mode == GW_RUN_IN_TURN)
        gw_task_take_turn(task, request->from);
    else if (mode == GW_RUN_IN_LANE || mode == GW_RUN_IN_CONTROL_LANE)
        gw_task_take_turn(task, lane_of(request, is_control));
    gw_task_register(task);
    return false;
}

void gw_request_arrived(gw_decoder *decoder, const gw_delivery *delivery,
                        const gw_envelope *envelope, gw_fields *fields)
{
    gw_scope *reading = decoder->scope;
    gw_node *node = reading->node;
    gw_request *request;
    while (!(request = gw_task_create(reading, &request_type, sizeof *request)) &&
           gw_wait_for_memory(&decoder->patience))
        continue;
    if (!request) {
        gw_envelope refused = *envelope;
        refused.span = 0;
        refused.limit = gw_admission_write_off(node, decoder->from, envelope);
        gw_scope_no_memory(reading);
        reply_with_error(node, decoder->from, &refused, &reading->error);
        return;
    }
    request->from = decoder->from;
    request->envelope = *envelope;
    request->call_span = envelope->span;
    read_request(request, decoder, delivery, fields);

    pthread_mutex_lock(&node->lock);
    request->offering = gw_dict_get(&node->functions,
                                    (gw_key){envelope->function, strcspn(envelope->function, "#")});
    if (!request->offering)
        gw_fail(&request->task.scope, GW_ERR_NOT_FOUND,
                "no function of that name is registered there");
    if (request->from != node->id)
        gw_history_note(node, true, request->from, envelope->function);
    gw_admission_enter(request);
    bool runs_now = schedule(request, delivery->transfer);
    if (!runs_now && request->owners.count) {
        pthread_mutex_unlock(&node->lock);
        follow_owners(request);
        pthread_mutex_lock(&node->lock);
    }
    if (!runs_now)
        gw_task_release_hold(&request->task);
    pthread_mutex_unlock(&node->lock);
    if (runs_now)
        gw_task_run(&request->task);
}

static gw_value *serve_cancel(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_node *node = scope->node;
    gw_id call = {gw_request_of(scope)->from, (uint64_t)gw_int_arg(scope, args, 0, 1, INT64_MAX)};
    if (!gw_ok(scope))
        return NULL;
    pthread_mutex_lock(&node->lock);
    gw_task *task = gw_task_find(node, call);
    if (task)
        gw_task_interrupt(task, GW_ERR_CANCELLED);
    pthread_mutex_unlock(&node->lock);
    gw_admission_cancel(node, call);
    return NULL;
}

static void on_gone(gw_node *node, void *unused, uint32_t peer)
{
    (void)unused;
    pthread_mutex_lock(&node->lock);
    gw_dict_walk walk = {.dict = &node->tasks};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_task *task = entry->value;
        if (task->scope.task.node == peer)
            gw_task_interrupt(task, GW_ERR_PEER_LOST);
    }
    pthread_mutex_unlock(&node->lock);
}

bool gw_requests_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {.size = 1, .on_gone = on_gone};
    return gw_node_attach(node, &service, error) &&
           gw_offer(node, GW_CANCEL, serve_cancel, NULL, GW_RUN_IN_ORDER, error);
}
