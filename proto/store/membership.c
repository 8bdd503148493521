#include "proto/store/membership.h"

#include "proto/rpc/call.h"
#include "proto/rpc/interruption.h"
#include "proto/rpc/request.h"
#include "proto/store/barrier.h"
#include "proto/store/clerk.h"
#include "proto/store/meeting.h"
#include "proto/store/records.h"
#include "proto/store/shutdown.h"
#include "proto/store/store.h"
#include "proto/store/succession.h"
#include "proto/trace/collector.h"

typedef struct membership {
    bool stops_waiting, job_has_ended, is_leaving; /* under the node's lock */
} membership;

static const gw_service membership_service;

static bool is_from_store(gw_scope *scope)
{
    return gw_request_of(scope)->from == scope->node->head ||
           gw_fail(scope, GW_ERR_INVALID, "only the store gives news of the job");
}

static gw_value *hear_joined(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    for (size_t i = 0; i < args.count && is_from_store(scope); i++) {
        gw_member member = gw_member_from_value(scope, args.items[i]);
        if (gw_ok(scope))
            gw_node_add_member(scope->node, &member, &scope->error);
    }
    return NULL;
}

static gw_value *hear_gone(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    const char *why = gw_string_arg(scope, args, 0);
    for (size_t i = 1; i < args.count && is_from_store(scope); i++) {
        uint32_t id = (uint32_t)gw_int_arg(scope, args, i, 1, UINT32_MAX);
        if (gw_ok(scope))
            gw_node_lose_peer(scope->node, id, why);
    }
    return NULL;
}

static void set_flag(gw_node *node, bool *flag)
{
    pthread_mutex_lock(&node->lock);
    *flag = true;
    pthread_cond_broadcast(&node->changed);
    pthread_mutex_unlock(&node->lock);
}

static gw_value *hear_ended(gw_scope *scope, gw_args args, void *state)
{
    (void)args;
    if (is_from_store(scope))
        set_flag(scope->node, &((membership *)state)->job_has_ended);
    return NULL;
}

static gw_value *serve_stop(gw_scope *scope, gw_args args, void *state)
{
    (void)args;
    set_flag(scope->node, &((membership *)state)->stops_waiting);
    return NULL;
}

void gw_membership_stop_waiting(gw_node *node)
{
    set_flag(node, &((membership *)gw_node_service(node, &membership_service))->stops_waiting);
}

bool gw_job_has_ended(gw_node *node)
{
    const membership *state = gw_node_service(node, &membership_service);
    pthread_mutex_lock(&node->lock);
    bool has_ended = state->job_has_ended || node->stage == GW_NODE_OVER;
    pthread_mutex_unlock(&node->lock);
    return has_ended;
}

bool gw_job_is_ending(gw_node *node)
{
    pthread_mutex_lock(&node->lock);
    bool is_closing = node->stage == GW_NODE_CLOSING;
    pthread_mutex_unlock(&node->lock);
    return is_closing || gw_job_has_ended(node);
}

static void on_unreachable(gw_node *node, void *data, uint32_t peer, const gw_error *reason)
{
    bool is_disowned = reason->status == GW_ERR_CLOSED && gw_job_has_archive(node);
    if (peer != node->head && !is_disowned)
        return;
    const char *head = gw_node_name_of(node, node->head);
    pthread_mutex_lock(&node->lock);
    bool has_ended = ((membership *)data)->job_has_ended;
    bool is_leaving = ((membership *)data)->is_leaving;
    pthread_mutex_unlock(&node->lock);
    if (!has_ended && !is_leaving && gw_succession_gives_hope(node, reason))
        return;
    gw_error fate = {0};
    if (has_ended)
        gw_error_set(&fate, GW_ERR_CLOSED, "the job has ended, because %s closed", head);
    else if (is_leaving) /* one that has left is not told that the job ends */
        gw_error_set(&fate, GW_ERR_CLOSED, "the node is closed");
    else if (!node->id || reason->status == GW_ERR_CLOSED)
        fate = *reason;
    else
        gw_error_set(&fate, GW_ERR_PEER_LOST, "%s is gone, and the job with it: %s", head,
                     reason->text);
    bool is_fatal = node->self && !gw_is_visitor(node->self) && !has_ended && !is_leaving &&
                    !gw_node_is_gone(node, node->id);
    if (is_fatal) { /* first, since the program may exit as soon as it hears */
        gw_log_at(&node->log, GW_LOG_INFO, "%s", fate.text); /* its calls tell the program */
        gw_history_write(node, fate.text);
    }
    gw_node_end(node, &fate);
}

static const gw_service membership_service = {.size = sizeof(membership),
                                              .on_unreachable = on_unreachable};

bool gw_membership_attach(gw_node *node, gw_error *error)
{
    membership *state = gw_node_attach(node, &membership_service, error);
    return state && gw_offer(node, GW_NEWS_JOINED, hear_joined, state, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, GW_NEWS_GONE, hear_gone, state, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, GW_NEWS_ENDED, hear_ended, state, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, GW_STOP_WAITING, serve_stop, state, GW_RUN_IN_ORDER, error) &&
           gw_tracing_attach(node, error) && gw_shutdown_attach(node, error) &&
           gw_succession_attach(node, error) && gw_meetings_attach(node, error) &&
           (!gw_may_be_head(&node->settings) ||
            (gw_clerk_attach(node, error) && gw_store_attach(node, error) &&
             gw_records_attach(node, error) && gw_barriers_attach(node, error)));
}

/* Returns whether the job carries on without some of its servers. */
static bool ask_to_join(gw_scope *scope)
{
    gw_node *node = scope->node;
    const gw_settings *settings = &node->settings;
    gw_address_text address = gw_settings_public_address(settings, &scope->error);
    gw_future *joining =
        gw_call_start(scope, GW_FOUNDER, "gw.store.join",
                      GW_ARGS(gw_string(scope, settings->name), gw_int(scope, settings->role),
                              gw_int(scope, settings->rank), gw_string(scope, address.text),
                              gw_bool(scope, settings->is_heir)),
                      GW_AS_CONTROL);
    /* Only now, so that the founder is a member before anyone else can ask to be. */
    if (!joining || !gw_node_start(node, &scope->error))
        return false;
    joining->is_unnamed = true;
    bool is_under_way = gw_kind_of(gw_wait(scope, joining)) == GW_BOOL;
    if (settings->is_heir && !settings->seeks_job && gw_ok(scope))
        gw_check_same_store(scope);
    if (!settings->is_founder)
        gw_error_locate(&scope->error, "cannot join the job at %s",
                        gw_address_format(&settings->join).text);
    return is_under_way;
}

/* One that has come and gone since this node joined counts: it is not worth waiting for. */
static bool has_all(const gw_node *node, gw_role role, gw_error *missing)
{
    int expected = node->settings.expected[role];
    for (int rank = 0; rank < expected; rank++) {
        if (!gw_member_by_rank(&node->members, role, rank))
            return gw_error_set(missing, GW_ERR_TIMEOUT,
                                "the job should have %d %ss, but that of rank %d has not joined",
                                expected, gw_role_name(role), rank);
    }
    return true;
}

static void await_the_others(gw_scope *scope, bool awaits_servers)
{
    gw_node *node = scope->node;
    const membership *state = gw_node_service(node, &membership_service);
    pthread_mutex_lock(&node->lock);
    while (gw_ok(scope) && gw_node_can_reach_locked(node, node->head, &scope->error)) {
        gw_error missing = {0};
        if ((!awaits_servers || has_all(node, GW_ROLE_SERVER, &missing)) &&
            has_all(node, GW_ROLE_WORKER, &missing))
            break;
        if (state->job_has_ended)
            gw_fail(scope, GW_ERR_CLOSED, "the job ended before all its nodes had joined");
        else if (!gw_await_change(node, scope->deadline, &scope->error))
            gw_scope_fail_with(scope, &missing);
    }
    pthread_mutex_unlock(&node->lock);
}

bool gw_membership_join(gw_node *node, gw_error *error)
{
    gw_scope scope;
    gw_scope_init_on(&scope, node);
    scope.has_deadline = true;
    scope.deadline = gw_deadline_after(node->settings.start_ms);
    bool is_under_way = ask_to_join(&scope);
    if (node->settings.role == GW_ROLE_WORKER && !node->settings.is_restarted)
        await_the_others(&scope, !is_under_way);
    gw_scope_clear(&scope);
    return gw_ok(&scope) || gw_error_copy(error, &scope.error);
}

static bool awaits_workers(const gw_node *node)
{
    return node->settings.outlasts_workers && gw_node_is_head(node);
}

/* With the node's lock held. */
static bool have_workers_finished(const gw_node *node)
{
    for (int rank = 0; rank < node->settings.expected[GW_ROLE_WORKER]; rank++) {
        const gw_member *worker = gw_member_by_rank(&node->members, GW_ROLE_WORKER, rank);
        if (!worker || (!worker->is_gone && worker->id != node->id))
            return false;
    }
    return true;
}

/* Likewise. A worker that never comes is waited for only as long as the others would wait. */
static void await_workers(gw_node *node, const membership *state, gw_error *error)
{
    gw_time deadline = gw_deadline_after(node->settings.start_ms);
    while (!state->job_has_ended && !state->stops_waiting && !have_workers_finished(node)) {
        gw_error missing = {0};
        bool have_come = has_all(node, GW_ROLE_WORKER, &missing);
        if (!gw_node_can_reach_locked(node, node->head, error))
            return;
        if (!gw_await_change(node, have_come ? GW_NEVER : deadline, error)) {
            gw_error_copy(error, &missing);
            return;
        }
    }
}

bool gw_has_lost_a_worker(gw_node *node)
{
    bool has_lost = false;
    pthread_mutex_lock(&node->lock);
    for (int rank = 0; rank < node->settings.expected[GW_ROLE_WORKER]; rank++) {
        const gw_member *worker = gw_member_by_rank(&node->members, GW_ROLE_WORKER, rank);
        has_lost |= !worker || !worker->why_gone || strcmp(worker->why_gone, GW_LEFT) != 0;
    }
    pthread_mutex_unlock(&node->lock);
    return has_lost;
}

gw_status gw_node_wait(gw_node *node)
{
    if (!node)
        return gw_error_repeat_last();
    const membership *state = gw_node_service(node, &membership_service);
    gw_error error = {0};
    gw_object_retain(node); /* another thread may end the wait by closing it */
    pthread_mutex_lock(&node->lock);
    while (!awaits_workers(node) && !state->job_has_ended && !state->stops_waiting &&
           gw_node_can_reach_locked(node, node->head, &error) &&
           gw_await_change(node, GW_NEVER, &error))
        continue;
    if (awaits_workers(node) && error.status == GW_OK)
        await_workers(node, state, &error);
    pthread_mutex_unlock(&node->lock);
    gw_object_release(node);
    return gw_error_report(&error);
}

static void leave(gw_node *node)
{
    set_flag(node, &((membership *)gw_node_service(node, &membership_service))->is_leaving);
    gw_scope scope;
    gw_scope_init_on(&scope, node);
    scope.has_deadline = true;
    scope.deadline = gw_deadline_after(node->settings.silence_ms);
    gw_call_and_wait(&scope, node->head, "gw.store.leave", GW_NO_ARGS, GW_AS_CONTROL);
    gw_scope_clear(&scope); /* if it failed, the store finds out as it would of a death */
}

/* A head that does not leaves its place to an heir. */
static bool takes_job_along(gw_node *node)
{
    pthread_mutex_lock(&node->lock);
    bool is_done = awaits_workers(node) && have_workers_finished(node);
    pthread_mutex_unlock(&node->lock);
    return gw_node_is_head(node) && (is_done || !gw_head_has_successor(node));
}

void gw_membership_expect_close(gw_node *node)
{
    if (!takes_job_along(node))
        return;
    pthread_mutex_lock(&node->lock);
    gw_transport_turn_newcomers_away(node->transport);
    pthread_mutex_unlock(&node->lock);
}

gw_status gw_node_close(gw_node *node)
{
    if (!node)
        return gw_error_repeat_last();
    if (node->self && node->settings.outlasts_workers && node->settings.role == GW_ROLE_WORKER)
        gw_node_wait(node); /* as a launcher of ours would, since its end is the job's */
    if (node->self) {
        gw_membership_expect_close(node);
        gw_node_stop_serving(node);
        gw_tracing_finish(node);
        if (takes_job_along(node))
            gw_store_end_job(node);
        /* First, or news of the leaving could overtake this node's last replies. */
        gw_node_drain(node);
        if (!gw_node_is_head(node))
            leave(node);
    }
    gw_error error = {0};
    gw_node_destroy(node, &error);
    return gw_error_report(&error);
}
