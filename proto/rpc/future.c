#include "proto/rpc/future.h"

#include "proto/rpc/call.h"

enum { TIME_TO_EXPLAIN_MS = 1000 };

static void destroy_future(void *self)
{
    gw_future *future = self;
    free(future->error);
    gw_release(future->result);
    gw_release(future->subject);
    gw_object_release(future->landing);
    gw_object_release(future->context);
    gw_object_release(future->node);
}

static void set_outcome(gw_future *future, gw_value *result, const gw_error *error)
{
    future->result = gw_keep(result);
    if (!result && (future->error = malloc(sizeof *error)))
        *future->error = *error;
}

gw_future *gw_future_finished(gw_scope *scope, gw_value *result, const gw_error *error)
{
    gw_future *future = gw_scope_create(scope, sizeof *future, destroy_future);
    if (future) {
        future->done.is_open = true;
        set_outcome(future, result, error);
    }
    return future;
}

bool gw_future_enter(gw_future *future, gw_error *error)
{
    gw_node *node = future->node;
    return gw_node_can_reach_locked(node, future->to, error) &&
           (gw_dict_put(&node->pending, GW_KEY_OF(future->number), future) ||
            gw_error_no_memory(error));
}

static void note_cause(gw_future *future)
{
    if (future->kind == GW_FUTURE_PROMISE)
        future->cause = gw_spans_hand_off(&future->node->spans, future->traces, "promise kept");
    else
        future->cause.arrived = gw_now();
}

bool gw_future_finish_locked(gw_future *future, gw_value *result, const gw_error *error)
{
    gw_node *node = future->node;
    if (future->done.is_open || (future->outlives_callee && !result &&
                                 error->status == GW_ERR_PEER_LOST && node->stage != GW_NODE_OVER))
        return false;
    set_outcome(future, result, error);
    gw_dict_remove(&node->pending, GW_KEY_OF(future->number));
    if (future->traces)
        note_cause(future);
    for (size_t i = 0; i < future->followers.count; i++) {
        gw_task *follower = future->followers.items[i];
        gw_task_note_cause(follower, future->cause);
        if (follower->opens)
            gw_latch_open(node, follower->opens);
        gw_task_release_hold(follower);
    }
    GW_CLEAR(future->followers);
    gw_latch_open(node, &future->done);
    return true;
}

bool gw_future_finish(gw_future *future, gw_value *result, const gw_error *error)
{
    gw_node *node = future->node;
    pthread_mutex_lock(&node->lock);
    bool was_open = gw_future_finish_locked(future, result, error);
    pthread_mutex_unlock(&node->lock);
    return was_open;
}

static void explain_timeout(const gw_future *future, gw_error *error)
{
    if (future->kind != GW_FUTURE_CALL) {
        gw_error_set(error, GW_ERR_TIMEOUT, "the deadline passed before the future finished");
        return;
    }
    const char *trouble = gw_transport_trouble(future->node->transport, future->to);
    gw_error_set(error, GW_ERR_TIMEOUT, "no reply came in time%s%s%s", *trouble ? " (" : "",
                 trouble, *trouble ? ")" : "");
    error->outcome = GW_OUTCOME_UNKNOWN;
}

static void fail_if_doomed(gw_future *future, gw_time now)
{
    gw_node *node = future->node;
    gw_error reason;
    gw_error error;
    reason.status = error.status = GW_OK;
    if (future->kind == GW_FUTURE_SEQUEL)
        return;
    if (gw_node_can_reach_locked(node, future->outlives_callee ? 0 : future->to, &reason)) {
        if (now >= future->deadline)
            explain_timeout(future, &error);
    } else if (future->kind == GW_FUTURE_CALL && node->id) { /* before that, nothing was sent */
        gw_error_set(&error, reason.status, "%s; it may have run", reason.text);
        error.outcome = GW_OUTCOME_UNKNOWN;
    } else {
        error = reason;
    }
    if (error.status == GW_OK)
        return;
    const gw_member *callee = gw_member_by_id(&node->members, future->to);
    if (callee)
        gw_log_at(&node->log, GW_LOG_DEBUG, "'%s' on %s failed: %s", future->function, callee->name,
                  error.text);
    gw_future_finish_locked(future, NULL, &error);
}

void gw_fail_doomed_futures(gw_node *node)
{
    gw_time now = gw_now();
    gw_dict_walk walk = {.dict = &node->pending};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        fail_if_doomed(entry->value, now);
}

/* Whether the future has finished by `deadline`. If not, the reason is in `error`. The wait ends
 * early if the task that `waiter` works for is interrupted. */
static bool await(gw_future *future, const gw_scope *waiter, gw_time deadline, gw_error *error)
{
    gw_node *node = future->node;
    if (future->done.is_open)
        return true;
    error->status = GW_OK;
    pthread_mutex_lock(&node->lock);
    gw_pool_await(node, &future->done, gw_earlier(deadline, future->deadline), waiter, error);
    if (!future->done.is_open)
        fail_if_doomed(future, gw_now());
    bool done = future->done.is_open;
    if (!done && error->status == GW_OK)
        explain_timeout(future, error);
    error->outcome = future->kind == GW_FUTURE_PROMISE ? GW_DID_NOT_RUN : GW_OUTCOME_UNKNOWN;
    pthread_mutex_unlock(&node->lock);
    return done;
}

void gw_future_end_wait(const gw_scope *scope, gw_span *span, const gw_future *future)
{
    static const char *const names[] = {[GW_FUTURE_CALL] = "a call",
                                        [GW_FUTURE_SEQUEL] = "a continuation",
                                        [GW_FUTURE_PROMISE] = "a promise"};
    if (!span->traces)
        return;
    if (future->done.is_open)
        gw_span_follow(span, future->cause);
    span->origin = future->span;
    span->peer = future->to;
    span->has_failed = !future->done.is_open || !future->result;
    gw_span_record(scope->spans, span, *future->function ? future->function : names[future->kind],
                   NULL);
}

/* A reply from another node is worth a span even if it is here already, since that says when it
 * came. */
static bool await_traced(gw_future *future, const gw_scope *waiter, gw_time deadline,
                         gw_error *error)
{
    gw_span span;
    span.traces = 0;
    if (!future->done.is_open || (future->span && future->to != future->node->id))
        gw_span_begin(waiter, &span, GW_SPAN_WAIT);
    bool done = await(future, waiter, deadline, error);
    gw_future_end_wait(waiter, &span, future);
    return done;
}

static void cancel(gw_future *future, const char *why)
{
    if (future->done.is_open)
        return;
    gw_node *node = future->node;
    gw_error error = {0};
    gw_error_set(&error, GW_ERR_CANCELLED, "%s", why);
    error.outcome = future->kind == GW_FUTURE_CALL ? GW_OUTCOME_UNKNOWN : GW_DID_NOT_RUN;
    if (future->kind == GW_FUTURE_SEQUEL) {
        pthread_mutex_lock(&node->lock);
        gw_task *sequel = gw_task_find(node, (gw_id){0, future->number});
        if (sequel)
            gw_task_interrupt(sequel, GW_ERR_CANCELLED);
        pthread_mutex_unlock(&node->lock);
    } else if (gw_future_finish(future, NULL, &error) && future->kind == GW_FUTURE_CALL) {
        gw_notify_numbers(node, future->to, GW_CANCEL, &future->number, 1);
    }
}

void gw_cancel(gw_future *future)
{
    if (future)
        cancel(future, "it was cancelled");
}

/* When the future's scope ends. Nothing unfinished is left without a keeper or a task to hold it,
 * which is why the node's pending futures need no hold. */
static void settle(gw_scope *scope, void *argument)
{
    gw_future *future = argument;
    gw_error unused;
    if (--future->keepers)
        return;
    if (gw_ok(scope) && future->kind != GW_FUTURE_PROMISE && !future->done.is_open)
        await_traced(future, scope, GW_NEVER, &unused);
    cancel(future, "its scope ended before it finished");
    if (future->kind == GW_FUTURE_SEQUEL)
        await(future, NULL, GW_NEVER, &unused);
}

gw_future *gw_future_create(gw_scope *scope, gw_future_kind kind)
{
    gw_node *node = gw_node_of(scope);
    gw_future *future = node ? gw_scope_create(scope, sizeof *future, destroy_future) : NULL;
    if (!future || !gw_scope_at_end(scope, settle, future))
        return NULL;
    future->kind = kind;
    future->traces = gw_traces_of(scope);
    future->device = scope->device;
    future->node = gw_object_retain(node);
    future->number = ++node->last_call;
    future->deadline = GW_NEVER;
    atomic_init(&future->keepers, 1);
    return future;
}

gw_future *gw_future_keep(gw_future *future)
{
    if (future)
        future->keepers++;
    return gw_object_retain(future);
}

void gw_future_release(gw_future *future)
{
    if (future && !--future->keepers)
        cancel(future, "it was released before it finished");
    gw_object_release(future);
}

bool gw_future_check(gw_scope *scope, const gw_future *future)
{
    if (!future)
        gw_fail(scope, GW_ERR_INVALID, "the future is NULL");
    else if (gw_node_of(scope) && future->node && future->node != scope->node)
        gw_fail(scope, GW_ERR_INVALID, "the future is another node's");
    return future && gw_ok(scope);
}

gw_value *gw_wait(gw_scope *scope, gw_future *future)
{
    if (!gw_ok(scope) || !future)
        return gw_fail(scope, GW_ERR_INVALID, "the future is NULL");
    /* The other kinds have deadlines of their own. */
    gw_time deadline = future->kind == GW_FUTURE_PROMISE && !scope->has_deadline
                           ? gw_deadline_after(future->node->settings.timeout_ms)
                           : scope->deadline;
    if (future->gives_up_at && future->gives_up_at <= deadline && deadline != GW_NEVER)
        deadline = gw_later_by(deadline, TIME_TO_EXPLAIN_MS);
    gw_error error;
    bool done = await_traced(future, scope, deadline, &error);
    gw_value *result = done && future->result ? gw_keep_in(scope, future->result) : NULL;
    if (result && future->adapt)
        result = future->adapt(scope, result, future->subject);
    if (result)
        return result;
    if (!done || future->error) {
        gw_scope_fail_with(scope, done ? future->error : &error);
    } else { /* what came of it was lost here */
        gw_scope_no_memory(scope);
        scope->error.outcome = GW_OUTCOME_UNKNOWN;
    }
    gw_locate_call(&scope->error, future->node, future->to,
                   future->is_unnamed ? "" : future->function);
    return NULL;
}

bool gw_future_done(gw_future *future)
{
    gw_error unused;
    return !future || await(future, NULL, 0, &unused);
}

gw_future *gw_promise(gw_scope *scope)
{
    gw_future *promise = gw_future_create(scope, GW_FUTURE_PROMISE);
    if (!promise)
        return NULL;
    pthread_mutex_lock(&scope->node->lock);
    gw_future_enter(promise, &scope->error);
    pthread_mutex_unlock(&scope->node->lock);
    return gw_ok(scope) ? promise : NULL;
}

static gw_status complete(gw_future *promise, gw_value *result, const gw_error *failure)
{
    gw_error error = {0};
    if (!promise || promise->kind != GW_FUTURE_PROMISE)
        gw_error_set(&error, GW_ERR_INVALID, "only a future from gw_promise can be completed");
    else if (!result && !failure)
        gw_error_set(&error, GW_ERR_INVALID, "the result is NULL; gw_nil stands for nothing");
    else if (!gw_future_finish(promise, result, failure))
        gw_error_set(&error, GW_ERR_EXISTS, "the promise has finished already");
    return gw_error_report(&error);
}

gw_status gw_complete(gw_future *promise, gw_value *result)
{
    return complete(promise, result, NULL);
}

gw_status gw_complete_with_error(gw_future *promise, gw_status status, const char *format, ...)
{
    gw_error failure = {0};
    va_list arguments;
    va_start(arguments, format);
    gw_error_setv(&failure, status, format, arguments);
    va_end(arguments);
    return complete(promise, NULL, &failure);
}
