/* Futures that are made of other futures. */
#include "proto/rpc/call.h"

typedef struct sequel {
    gw_task task;
    gw_future *outcome;    /* held */
    gw_continuation *next; /* NULL gathers the results */
    void *data;
    gw_future *source;
} sequel;

static gw_value *work(gw_task *task)
{
    sequel *self = (sequel *)task;
    gw_scope *scope = &task->scope;
    gw_span span;
    if (gw_span_begin(scope, &span, GW_SPAN_CONTINUATION))
        gw_span_follow(&span, task->cause);
    task->span = gw_span_id(&span);
    gw_value *result =
        self->next ? self->next(scope, self->source, self->data)
                   : gw_wait_all(scope, (gw_futures){task->followed.count, task->followed.items});
    gw_span_end(scope, &span, "continuation");
    return result;
}

static void finish(gw_task *task, gw_value *result)
{
    gw_scope *scope = &task->scope;
    result = result && gw_ok(scope) ? result : gw_nil(scope);
    gw_future *outcome = ((sequel *)task)->outcome;
    pthread_mutex_lock(&scope->node->lock);
    if (!outcome->done.is_open)
        outcome->cause.span = task->span;
    gw_future_finish_locked(outcome, result, &scope->error);
    pthread_mutex_unlock(&scope->node->lock);
}

static void destroy(gw_task *task)
{
    gw_object_release(((sequel *)task)->outcome);
    gw_object_release(((sequel *)task)->source);
}

static bool check_all(gw_scope *scope, gw_futures futures)
{
    for (size_t i = 0; i < futures.count; i++)
        gw_future_check(scope, futures.items ? futures.items[i] : NULL);
    return gw_ok(scope);
}

static gw_future *start(gw_scope *scope, gw_futures sources, uint64_t turn, gw_continuation *next,
                        void *data)
{
    static const gw_task_type type = {work, finish, destroy, .goes_first = true};
    gw_future *outcome =
        check_all(scope, sources) ? gw_future_create(scope, GW_FUTURE_SEQUEL) : NULL;
    if (!outcome)
        return NULL;
    sequel *self = gw_task_create(scope, &type, sizeof *self);
    if (!self) {
        gw_scope_no_memory(scope);
        gw_future_finish(outcome, NULL, &scope->error);
        return NULL;
    }
    self->outcome = gw_object_retain(outcome);
    self->source = next && sources.count ? gw_object_retain(sources.items[0]) : NULL;
    self->next = next;
    self->data = data;
    self->task.scope.task = (gw_id){0, outcome->number};
    self->task.scope.is_tasks_own = true;
    self->task.cause = gw_spans_hand_off(scope->spans, outcome->traces, "continuation queued");
    gw_task_count(&self->task);

    pthread_mutex_lock(&scope->node->lock);
    gw_task_register(&self->task);
    if (!self->task.is_registered)
        gw_scope_no_memory(scope);
    if (gw_ok(scope) && gw_future_enter(outcome, &scope->error)) {
        for (size_t i = 0; i < sources.count; i++)
            gw_task_follow(&self->task, sources.items[i]);
        if (turn)
            gw_task_take_turn(&self->task, turn);
        gw_task_release_hold(&self->task);
    } else {
        gw_future_finish_locked(outcome, NULL, &scope->error);
    }
    pthread_mutex_unlock(&scope->node->lock);
    if (gw_ok(scope))
        return outcome;
    gw_object_release(self);
    return NULL;
}

gw_future *gw_then(gw_scope *scope, gw_future *future, gw_continuation *next, void *data)
{
    if (!next)
        gw_fail(scope, GW_ERR_INVALID, "the continuation is NULL");
    return start(scope, GW_FUTURES(future), 0, next, data);
}

gw_future *gw_in_turn(gw_scope *scope, uint64_t turn, gw_continuation *next, void *data)
{
    return start(scope, (gw_futures){0}, turn, next, data);
}

gw_future *gw_when_all(gw_scope *scope, gw_futures futures)
{
    return start(scope, futures, 0, NULL, NULL);
}

gw_value *gw_wait_all(gw_scope *scope, gw_futures futures)
{
    if (!check_all(scope, futures))
        return NULL;
    gw_row results = {.scope = scope};
    for (size_t i = 0; i < futures.count; i++) {
        if (gw_ok(scope)) {
            gw_row_add(&results, gw_wait(scope, futures.items[i]));
        } else { /* so that none is still running when the caller hears of the failure */
            gw_scope rest;
            gw_scope_init_child(&rest, scope);
            rest.error.status = GW_OK;
            gw_wait(&rest, futures.items[i]);
            gw_scope_clear(&rest);
        }
    }
    return gw_list(scope, gw_row_args(&results));
}

static size_t first_done(gw_futures futures)
{
    size_t index = 0;
    while (index < futures.count && !gw_future_done(futures.items[index]))
        index++;
    return index;
}

static void await_any(gw_scope *scope, gw_futures futures, gw_error *error)
{
    static const gw_task_type never_run = {0};
    gw_node *node = scope->node;
    gw_task *lookout = gw_task_create(scope, &never_run, sizeof *lookout);
    if (!lookout) {
        gw_error_no_memory(error);
        return;
    }
    gw_latch any = {0};
    lookout->opens = &any;
    gw_time deadline = scope->deadline;
    pthread_mutex_lock(&node->lock);
    for (size_t i = 0; i < futures.count; i++) {
        if (futures.items[i]->kind == GW_FUTURE_PROMISE)
            deadline = gw_earlier(deadline, gw_call_deadline(scope));
        gw_task_follow(lookout, futures.items[i]);
        any.is_open |= futures.items[i]->done.is_open;
    }
    if (!gw_task_explain(lookout, error))
        gw_pool_await(node, &any, deadline, scope, error);
    gw_task_unfollow_all(lookout);
    pthread_mutex_unlock(&node->lock);
    gw_object_release(lookout);
}

size_t gw_wait_any(gw_scope *scope, gw_futures futures)
{
    if (!futures.count)
        gw_fail(scope, GW_ERR_INVALID, "there are no futures to wait for");
    if (!check_all(scope, futures))
        return 0;
    gw_error error = {0};
    gw_span span;
    span.traces = 0;
    if (first_done(futures) == futures.count) {
        gw_span_begin(scope, &span, GW_SPAN_WAIT);
        await_any(scope, futures, &error);
    }
    size_t index = first_done(futures);
    gw_future_end_wait(scope, &span, futures.items[index < futures.count ? index : 0]);
    if (index < futures.count)
        return index;
    gw_error_set(&error, GW_ERR_TIMEOUT, "the deadline passed before any of %zu futures finished",
                 futures.count);
    gw_scope_fail_with(scope, &error);
    return 0;
}
