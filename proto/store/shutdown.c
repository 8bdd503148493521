#include "proto/store/shutdown.h"

#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "proto/rpc/status.h"
#include "proto/store/membership.h"

#include <inttypes.h>
#include <stdio.h>

enum { POLL_MS = 2, HEAD_START_MS = 2 * GW_TICK_MS };

typedef struct shutdown_state {
    pthread_mutex_t lock;
    GW_ARRAY(gw_request *) waiters;
    bool is_settling;
} shutdown_state;

typedef struct coordinator {
    gw_task task;
    shutdown_state *state;
} coordinator;

/* Calls the live workers and servers: all, or those that this node has dealt with. */
static gw_futures call_members(gw_scope *scope, const char *function, bool all)
{
    gw_node *node = scope->node;
    size_t count = 0;
    pthread_mutex_lock(&node->lock);
    uint32_t *ids = gw_scope_allocate(scope, node->members.by_id.count, sizeof *ids);
    gw_dict_walk walk = {.dict = &node->members.by_id};
    for (gw_dict_entry *entry; ids && (entry = gw_dict_next(&walk));) {
        const gw_member *member = entry->value;
        if (!member->is_gone && member->role != GW_ROLE_TOOL &&
            (all || gw_dict_get(&node->admission.accounts, GW_KEY_OF(member->id))))
            ids[count++] = member->id;
    }
    pthread_mutex_unlock(&node->lock);
    gw_future **calls = gw_scope_allocate(scope, count, sizeof(gw_future *));
    for (size_t i = 0; calls && i < count; i++)
        calls[i] = gw_call_start(scope, ids[i], function, GW_NO_ARGS, GW_AS_CONTROL);
    return (gw_futures){calls ? count : 0, calls};
}

/* The sum of the answers. A node that gives none has no work that is worth waiting for. */
static int64_t sum_answers(gw_scope *scope, gw_futures calls)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < calls.count && gw_ok(scope); i++) {
        gw_scope wait;
        gw_scope_init_child(&wait, scope);
        sum += (uint64_t)gw_as_int(&wait, gw_wait(&wait, calls.items[i]));
        gw_scope_clear(&wait);
    }
    return (int64_t)(sum & INT64_MAX);
}

/* Waits until this node has no work, and all that it has sent has arrived. Gives how many tasks it
 * had ever begun by then. */
static gw_value *serve_settle(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    gw_node *node = scope->node;
    gw_latch never = {0};
    pthread_mutex_lock(&node->lock);
    uint64_t begun = node->tasks_begun;
    while (gw_ok(scope) && gw_node_can_reach_locked(node, node->id, &scope->error) &&
           (node->tasks_ended != begun || node->arrivals.count)) {
        gw_pool_await(node, &never, gw_deadline_after(POLL_MS), scope, &scope->error);
        begun = node->tasks_begun;
    }
    pthread_mutex_unlock(&node->lock);
    sum_answers(scope, call_members(scope, "gw.ping", false));
    return gw_int(scope, (int64_t)begun);
}

static bool is_waiting(const shutdown_state *state, uint32_t id)
{
    for (size_t i = 0; i < state->waiters.count; i++) {
        if (state->waiters.items[i]->from == id)
            return true;
    }
    return false;
}

static void release_waiters(gw_node *node, shutdown_state *state, const gw_error *error)
{
    pthread_mutex_lock(&state->lock);
    if (is_waiting(state, node->id)) /* before any of the others can start anew */
        gw_membership_expect_close(node);
    gw_request *own = NULL; /* last, since this node then closes, and the job with it */
    for (size_t i = 0; i < state->waiters.count; i++) {
        gw_request *waiter = state->waiters.items[i];
        gw_scope_fail_with(&waiter->task.scope, error);
        if (waiter->from == node->id && !own)
            own = waiter;
        else
            gw_request_finish(waiter, NULL);
    }
    if (own)
        gw_request_finish(own, NULL);
    GW_CLEAR(state->waiters);
    state->is_settling = false;
    pthread_mutex_unlock(&state->lock);
}

static gw_value *coordinate(gw_task *task)
{
    gw_scope *scope = &task->scope;
    /* The sum changes when a node begins work, and also when one comes or goes. */
    for (int64_t before = -1, after = -2; gw_ok(scope) && before != after;) {
        gw_scope round;
        gw_scope_init_child(&round, scope);
        before = after;
        after = sum_answers(&round, call_members(&round, "gw.settle", true));
        gw_scope_leave_child(&round, scope, NULL);
    }
    release_waiters(scope->node, ((coordinator *)task)->state, &scope->error);
    return NULL;
}

/* With the node's lock held. Gives the names of the live workers that have yet to ask. */
static void list_missing(gw_node *node, const shutdown_state *state, char *names, size_t size)
{
    size_t length = 0;
    gw_dict_walk walk = {.dict = &node->members.by_rank};
    for (gw_dict_entry *entry; length < size && (entry = gw_dict_next(&walk));) {
        const gw_member *member = entry->value;
        if (member->role == GW_ROLE_WORKER && !member->is_gone && !is_waiting(state, member->id))
            length += (size_t)snprintf(names + length, size - length, "%s%s", length ? ", " : "",
                                       member->name);
    }
}

/* With both locks held. Without memory it is tried again at the next tick. */
static void start_settling(gw_node *node, shutdown_state *state)
{
    static const gw_task_type type = {.work = coordinate, .goes_first = true};
    gw_scope parent = {.node = node, .deadline = GW_NEVER, .has_deadline = true};
    coordinator *started = gw_task_create(&parent, &type, sizeof *started);
    if (!started)
        return;
    started->state = state;
    state->is_settling = true;
    gw_task_release_hold(&started->task);
}

static void review(gw_node *node, void *data)
{
    shutdown_state *state = data;
    char missing[300] = "";
    pthread_mutex_lock(&state->lock);
    if (state->waiters.count) {
        pthread_mutex_lock(&node->lock);
        list_missing(node, state, missing, sizeof missing);
        if (!*missing && !state->is_settling && node->stage != GW_NODE_OVER)
            start_settling(node, state);
        pthread_mutex_unlock(&node->lock);
    }
    /* A little before the waiter would give up, because only this node knows why. */
    for (size_t i = state->waiters.count; i-- > 0;) {
        gw_request *waiter = state->waiters.items[i];
        if (waiter->task.scope.deadline > gw_deadline_after(HEAD_START_MS))
            continue;
        GW_REMOVE_AT(state->waiters, i);
        gw_fail(&waiter->task.scope, GW_ERR_TIMEOUT, "the deadline came before %s%s",
                *missing ? missing : "the job's work was done", *missing ? " shut down" : "");
        gw_request_finish(waiter, NULL);
    }
    pthread_mutex_unlock(&state->lock);
}

static gw_value *serve_shutdown(gw_scope *scope, gw_args args, void *data)
{
    (void)args;
    shutdown_state *state = data;
    gw_node *node = scope->node;
    pthread_mutex_lock(&state->lock);
    if (!GW_PUSH(state->waiters, gw_request_defer(scope)))
        gw_scope_no_memory(scope);
    pthread_mutex_unlock(&state->lock);
    review(node, state);
    return NULL;
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)error;
    release_waiters(node, state, &node->fate);
}

static void report_missing(gw_node *node, void *data, gw_report *report)
{
    (void)node;
    shutdown_state *state = data;
    gw_scope *scope = report->scope;
    gw_member_list living = gw_node_list_living(scope);
    gw_row waiting = {.scope = scope};
    gw_row missing = {.scope = scope};
    pthread_mutex_lock(&state->lock);
    for (size_t i = 0; state->waiters.count && i < living.count; i++) {
        const gw_member *member = living.items[i];
        if (is_waiting(state, member->id))
            gw_row_add(&waiting, gw_int(scope, member->id));
        else if (member->role == GW_ROLE_WORKER)
            gw_row_add(&missing, gw_int(scope, member->id));
    }
    pthread_mutex_unlock(&state->lock);
    gw_report_wait(report, waiting, missing, "the shutdown", 0);
}

gw_status gw_node_shutdown(gw_node *node, int64_t timeout_ms)
{
    if (!node)
        return gw_error_repeat_last();
    gw_scope scope;
    gw_scope_init_on(&scope, node);
    scope.has_deadline = timeout_ms != GW_TIMEOUT_DEFAULT;
    if (timeout_ms < GW_TIMEOUT_DEFAULT)
        gw_fail(&scope, GW_ERR_INVALID, "a timeout cannot be %" PRId64 " ms", timeout_ms);
    else if (scope.has_deadline)
        scope.deadline = gw_deadline_after(timeout_ms);
    for (size_t i = 0; i < node->services.count && gw_ok(&scope); i++) {
        const gw_attached_service *each = &node->services.items[i];
        if (each->service->on_shutdown)
            each->service->on_shutdown(&scope, each->state);
    }
    gw_call_head(&scope, "gw.store.shutdown", GW_NO_ARGS);
    gw_scope_clear(&scope);
    gw_membership_stop_waiting(node);
    gw_status closing = gw_node_close(node);
    return gw_ok(&scope) ? closing : gw_scope_status(&scope);
}

bool gw_shutdown_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {.size = sizeof(shutdown_state),
                                       .on_tick = review,
                                       .on_close = on_close,
                                       .report = report_missing};
    if (!gw_offer(node, "gw.settle", serve_settle, NULL, GW_RUN_AS_CONTROL, error))
        return false;
    if (!gw_may_be_head(&node->settings))
        return true;
    shutdown_state *state = gw_node_attach(node, &service, error);
    return state &&
           gw_offer(node, "gw.store.shutdown", serve_shutdown, state, GW_RUN_IN_ORDER, error);
}
