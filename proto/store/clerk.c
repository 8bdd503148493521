#include "proto/store/clerk.h"

#include "base/text.h"
#include "proto/rpc/request.h"
#include "proto/store/archive.h"
#include "proto/store/store.h"
#include "proto/store/succession.h"

enum { HEAD_START_MS = 2 * GW_TICK_MS };

typedef struct report {
    uint32_t id;
    bool is_certain;
    char why[200];
} report;

typedef struct clerk {
    gw_chore chore;
    pthread_mutex_t lock;
    GW_ARRAY(gw_request *) changes; /* held, in order */
    GW_ARRAY(report) reports;
} clerk;

static const gw_service service;

bool gw_check_is_head(gw_scope *scope)
{
    return gw_node_is_head(scope->node) || gw_fail(scope, GW_ERR_PEER_LOST, "it is not the head");
}

static gw_value *queue_change(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    clerk *state = gw_node_service(scope->node, &service);
    if (!gw_check_is_head(scope))
        return NULL;
    pthread_mutex_lock(&state->lock);
    if (!GW_PUSH(state->changes, gw_request_defer(scope)))
        gw_scope_no_memory(scope);
    pthread_mutex_unlock(&state->lock);
    gw_chore_poke(&state->chore);
    return NULL;
}

bool gw_offer_change(gw_node *node, const char *name, gw_store_change *change, gw_error *error)
{
    if (node->settings.is_heir)
        return gw_offer(node, name, queue_change, change, GW_RUN_IN_ORDER, error);
    return gw_offer(node, name, change->function, change->data, GW_RUN_IN_ORDER, error);
}

/* With the lock held. */
static gw_request *take_change(clerk *state, size_t index)
{
    gw_request **place = state->changes.items + index;
    gw_request *request = *place;
    memmove(place, place + 1, (--state->changes.count - index) * sizeof(gw_request *));
    return request;
}

/* A little before their callers would give up, because only this node knows why. */
static void on_tick(gw_node *node, void *data)
{
    (void)node;
    clerk *state = data;
    gw_time limit = gw_deadline_after(HEAD_START_MS);
    pthread_mutex_lock(&state->lock);
    for (size_t i = state->changes.count; i-- > 0;) {
        if (state->changes.items[i]->task.scope.deadline > limit)
            continue;
        gw_request *request = take_change(state, i);
        gw_fail(&request->task.scope, GW_ERR_TIMEOUT, "etcd did not answer in time");
        gw_request_finish(request, NULL);
    }
    pthread_mutex_unlock(&state->lock);
}

/* None is begun while etcd is away, since it could not be called off. */
static bool make_next_change(gw_scope *upkeep, clerk *state)
{
    pthread_mutex_lock(&state->lock);
    bool has_any = state->changes.count;
    pthread_mutex_unlock(&state->lock);
    if (!has_any || !gw_archive_is_at_hand(upkeep))
        return false;
    pthread_mutex_lock(&state->lock);
    gw_request *request = state->changes.count ? take_change(state, 0) : NULL;
    pthread_mutex_unlock(&state->lock);
    if (!request)
        return false;
    gw_scope *scope = &request->task.scope;
    const gw_store_change *change = request->offering->data;
    gw_task_explain(&request->task, &scope->error);
    gw_request_finish(request,
                      gw_ok(scope) ? change->function(scope, request->args, change->data) : NULL);
    return true;
}

void gw_clerk_report(gw_node *node, uint32_t id, const char *why, bool is_certain)
{
    clerk *state = gw_node_service(node, &service);
    report added = {.id = id, .is_certain = is_certain};
    gw_text_copy(added.why, sizeof added.why, why);
    pthread_mutex_lock(&state->lock);
    bool is_known = false;
    GW_EACH_OF (const report, each, state->reports)
        is_known |= each->id == id && each->is_certain >= is_certain;
    if (!is_known)
        (void)GW_PUSH(state->reports, added); /* or else it is found unreachable later */
    pthread_mutex_unlock(&state->lock);
    gw_chore_poke(&state->chore);
}

/* A doubt is weighed only once etcd answers, since the write that follows cannot be called off. */
static bool act_on_next_report(gw_node *node, clerk *state)
{
    report next = {0};
    pthread_mutex_lock(&state->lock);
    if (state->reports.count) {
        next = state->reports.items[0];
        memmove(state->reports.items, state->reports.items + 1,
                --state->reports.count * sizeof(report));
    }
    pthread_mutex_unlock(&state->lock);
    if (!next.id)
        return false;
    gw_scope scope;
    gw_scope_init_unseen(&scope, node);
    if (next.is_certain || (gw_archive_is_at_hand(&scope) && gw_is_beyond_doubt(&scope, next.id)))
        gw_store_strike_off(node, next.id, next.why);
    gw_scope_clear(&scope);
    return true;
}

static gw_time work(gw_scope *scope, void *state)
{
    gw_node *node = scope->node;
    if (!gw_node_is_head(node))
        gw_succession_consider(scope);
    if (!gw_node_is_head(node) || !gw_ok(scope))
        return GW_NEVER;
    bool has_reported = act_on_next_report(node, state);
    bool has_changed = make_next_change(scope, state);
    gw_time due = gw_ok(scope) ? gw_archive_renew_lease(scope) : GW_NEVER;
    return has_changed || has_reported ? gw_now() : due;
}

static void on_unreachable(gw_node *node, void *state, uint32_t peer, const gw_error *reason)
{
    (void)reason;
    if (peer == node->head)
        gw_chore_poke(&((clerk *)state)->chore);
}

static void on_close(gw_node *node, void *data, gw_error *error)
{
    (void)error;
    clerk *state = data;
    GW_EACH_OF (gw_request *, request, state->changes) {
        gw_scope_fail_with(&(*request)->task.scope, &node->fate);
        gw_request_finish(*request, NULL);
    }
    GW_CLEAR(state->changes);
    GW_CLEAR(state->reports);
}

static const gw_service service = {.size = sizeof(clerk),
                                   .on_tick = on_tick,
                                   .on_unreachable = on_unreachable,
                                   .on_close = on_close};

bool gw_clerk_attach(gw_node *node, gw_error *error)
{
    if (!node->settings.is_heir)
        return true;
    clerk *state = gw_node_attach(node, &service, error);
    if (state)
        gw_chore_attach(node, &state->chore, work, state);
    return state != NULL;
}
