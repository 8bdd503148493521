#include "proto/rpc/task.h"

#include "proto/rpc/call.h"

static void destroy_task(void *self)
{
    gw_task *task = self;
    gw_node *node = gw_object_retain(task->scope.node);
    if (task->type->destroy)
        task->type->destroy(task);
    if (task->is_registered) {
        pthread_mutex_lock(&node->lock);
        if (gw_task_find(node, task->scope.task) == task) /* a caller may have reused its number */
            gw_dict_remove(&node->tasks, GW_KEY_OF(task->scope.task));
        pthread_mutex_unlock(&node->lock);
    }
    gw_scope_clear(&task->scope);
    for (size_t i = 0; i < task->followed.count; i++)
        gw_object_release(task->followed.items[i]);
    GW_CLEAR(task->followed);
    gw_object_release(task->deferred_to);
    if (task->is_counted)
        node->tasks_ended++;
    gw_object_release(node);
}

void *gw_task_create(const gw_scope *parent, const gw_task_type *type, size_t size)
{
    gw_task *task = gw_allocate(size);
    if (task) {
        /* Not the scope, which is mostly room for an error's text. */
        memset(task, 0, offsetof(gw_task, scope));
        memset(task + 1, 0, size - sizeof *task);
        gw_object_init(&task->object, destroy_task);
        task->type = type;
        task->holds = 1;
        gw_scope_init_child(&task->scope, parent);
        task->scope.task = (gw_id){0};
    }
    return task;
}

void gw_task_count(gw_task *task)
{
    task->is_counted = true;
    task->scope.node->tasks_begun++;
}

void gw_task_register(gw_task *task)
{
    if (task->scope.task.number && !task->is_registered)
        task->is_registered =
            gw_dict_put(&task->scope.node->tasks, GW_KEY_OF(task->scope.task), task);
}

gw_task *gw_task_find(const gw_node *node, gw_id id)
{
    return gw_dict_get(&node->tasks, GW_KEY_OF(id));
}

void gw_task_follow(gw_task *task, gw_future *future)
{
    gw_node *node = task->scope.node;
    if (!GW_PUSH(task->followed, gw_object_retain(future)))
        gw_task_interrupt(task, GW_ERR_NO_MEMORY);
    if (future->done.is_open || task->interruption)
        return;
    if (node->stage == GW_NODE_OVER || !GW_PUSH(future->followers, task)) {
        gw_task_interrupt(task, node->stage == GW_NODE_OVER ? GW_ERR_CLOSED : GW_ERR_NO_MEMORY);
        return;
    }
    task->holds++;
    if (!task->is_parked) {
        task->is_parked = true;
        task->parked_until = gw_call_deadline(&task->scope);
        LIST_INSERT_HEAD(&node->parked, task, in_parked);
    }
}

static void unpark(gw_task *task)
{
    if (task->is_parked)
        LIST_REMOVE(task, in_parked);
    task->is_parked = false;
}

void gw_task_unfollow_all(gw_task *task)
{
    for (size_t i = 0; task->is_parked && i < task->followed.count; i++) {
        gw_future *future = task->followed.items[i];
        for (size_t k = future->followers.count; k-- > 0;) {
            if (future->followers.items[k] == task) {
                GW_REMOVE_AT(future->followers, k);
                task->holds--;
                break;
            }
        }
    }
    unpark(task);
}

void gw_task_take_turn(gw_task *task, uint64_t turn)
{
    gw_dict *turns = &task->scope.node->turns;
    gw_task *last = gw_dict_get(turns, GW_KEY_OF(turn));
    if (!gw_dict_put(turns, GW_KEY_OF(turn), task)) {
        gw_task_interrupt(task, GW_ERR_NO_MEMORY);
        return;
    }
    task->turn = turn;
    if (last) {
        last->next_in_turn = task;
        task->holds++;
    }
}

static void end_turn(gw_task *task)
{
    gw_node *node = task->scope.node;
    pthread_mutex_lock(&node->lock);
    if (task->next_in_turn && task->span)
        gw_task_note_cause(task->next_in_turn, (gw_cause){task->span, gw_now()});
    if (task->next_in_turn)
        gw_task_release_hold(task->next_in_turn);
    else
        gw_dict_remove(&node->turns, GW_KEY_OF(task->turn));
    pthread_mutex_unlock(&node->lock);
}

void gw_task_release_hold(gw_task *task)
{
    if (--task->holds)
        return;
    unpark(task);
    gw_pool_enqueue(task->scope.node, task);
}

void gw_task_interrupt(gw_task *task, gw_status why)
{
    if (!task->interruption)
        task->interruption = why;
    if (task->awaited)
        gw_latch_stir(task->scope.node, task->awaited);
    if (task->is_parked) {
        task->holds++;
        gw_task_unfollow_all(task);
        gw_task_release_hold(task);
    }
}

void gw_interrupt_parked(gw_node *node, gw_time now, gw_status why)
{
    for (gw_task *next, *each = LIST_FIRST(&node->parked); each; each = next) {
        next = LIST_NEXT(each, in_parked);
        if (each->parked_until <= now && !each->opens)
            gw_task_interrupt(each, why);
    }
}

bool gw_task_explain(const gw_task *task, gw_error *error)
{
    gw_status why = task->interruption;
    if (why == GW_ERR_CLOSED)
        gw_error_copy(error, &task->scope.node->fate); /* which was fixed before this was set */
    else if (why == GW_ERR_NO_MEMORY)
        gw_error_no_memory(error);
    else if (why == GW_ERR_TIMEOUT)
        gw_error_set(error, why, "the deadline passed: it did not finish in time");
    else if (why != GW_OK)
        gw_error_set(error, why,
                     why == GW_ERR_CANCELLED ? "it was cancelled" : "its caller is gone");
    return why != GW_OK;
}

gw_value *gw_defer(gw_scope *scope, gw_future *future)
{
    if (!gw_future_check(scope, future))
        return NULL;
    gw_task *task = scope->is_tasks_own ? GW_CONTAINER_OF(scope, gw_task, scope) : NULL;
    if (!task || task->deferred_to)
        return gw_fail(scope, GW_ERR_INVALID,
                       "gw_defer is for one use in the scope that a function or a continuation was "
                       "given, not in a child of it");
    task->deferred_to = gw_object_retain(future);
    return NULL;
}

gw_future *gw_take_back_deferral(gw_scope *scope)
{
    gw_task *task = GW_CONTAINER_OF(scope, gw_task, scope);
    gw_future *future = task->deferred_to;
    task->deferred_to = NULL;
    return future ? gw_scope_own(scope, future) : NULL;
}

static void park(gw_task *task)
{
    gw_node *node = task->scope.node;
    pthread_mutex_lock(&node->lock);
    task->holds = 1;
    task->cause = (gw_cause){task->span, task->span ? gw_now() : 0};
    gw_task_follow(task, task->deferred_to);
    gw_task_release_hold(task);
    pthread_mutex_unlock(&node->lock);
}

static gw_value *resume(gw_task *task)
{
    gw_scope *scope = &task->scope;
    gw_span span;
    if (gw_span_begin(scope, &span, GW_SPAN_CONTINUATION))
        gw_span_follow(&span, task->cause);
    task->span = gw_span_id(&span);
    gw_value *result = gw_wait(scope, task->deferred_to);
    gw_span_end(scope, &span, "deferred result");
    return result;
}

gw_time gw_task_run(gw_task *task)
{
    gw_scope *scope = &task->scope;
    bool had_worked = task->has_worked;
    if (gw_task_explain(task, &scope->error) && had_worked)
        scope->error.outcome = GW_OUTCOME_UNKNOWN; /* of what it had deferred to */
    task->has_worked = true;
    gw_value *result = had_worked ? resume(task) : task->type->work(task);
    gw_time worked_until = task->started_at ? gw_now() : 0;
    if (!had_worked) {
        if (task->has_given_up) /* so its result may be only a part, which nobody must get */
            gw_task_explain(task, &scope->error);
        if (task->turn)
            end_turn(task);
        if (task->deferred_to && gw_ok(scope)) {
            park(task);
            return worked_until;
        }
    }
    if (task->type->finish)
        task->type->finish(task, result);
    gw_object_release(task);
    return worked_until;
}

bool gw_cancelled(const gw_scope *scope)
{
    if (!scope || !scope->node)
        return false;
    gw_node *node = scope->node;
    pthread_mutex_lock(&node->lock);
    gw_task *task = gw_pool_current_task(node);
    if (!task || memcmp(&task->scope.task, &scope->task, sizeof(gw_id)) != 0)
        task = gw_task_find(node, scope->task);
    bool is_late = gw_now() >= scope->deadline;
    if (task && is_late && scope->deadline == task->scope.deadline && !task->interruption)
        task->interruption = GW_ERR_TIMEOUT;
    bool is_interrupted = task && task->interruption;
    if (is_interrupted)
        task->has_given_up = true;
    bool is_over = node->stage == GW_NODE_OVER;
    pthread_mutex_unlock(&node->lock);
    return is_late || is_interrupted || is_over;
}
