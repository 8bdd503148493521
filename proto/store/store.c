#include "proto/store/store.h"

#include "base/log.h"
#include "base/text.h"
#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "proto/store/clerk.h"
#include "proto/store/succession.h"

#include <stdio.h>

#define GONE_EARLIER "it left or died earlier"

typedef struct store {
    gw_store_change joining;
    pthread_mutex_t lock; /* held while news goes out, so that all hear it in one order */
    GW_ARRAY(gw_member) live;
    GW_ARRAY(uint32_t) gone;
    bool has_ended, has_lost_a_server;
} store;

static const gw_service store_service;

static void broadcast(gw_scope *scope, const store *state, const char *news, gw_args args)
{
    for (size_t i = 0; i < state->live.count; i++) {
        if (state->live.items[i].id != scope->node->id)
            gw_notify(scope, state->live.items[i].id, news, args);
    }
}

static bool has_rank(const store *state, gw_role role, int rank)
{
    for (size_t i = 0; i < state->live.count; i++) {
        if (state->live.items[i].role == role && state->live.items[i].rank == rank)
            return true;
    }
    return false;
}

/* Gives the newcomer the rank and the name that it left open. */
static bool find_place(gw_scope *scope, const store *state, gw_member *newcomer)
{
    const char *role = gw_role_name(newcomer->role);
    if (newcomer->rank < 0) {
        for (newcomer->rank = 0; has_rank(state, newcomer->role, newcomer->rank);)
            newcomer->rank++;
    } else if (has_rank(state, newcomer->role, newcomer->rank)) {
        return gw_fail(scope, GW_ERR_EXISTS, "the job already has a %s of rank %d", role,
                       newcomer->rank);
    }
    if (!*newcomer->name)
        snprintf(newcomer->name, sizeof newcomer->name, "%s%d", role, newcomer->rank);
    for (size_t i = 0; i < state->live.count; i++) {
        if (state->live.items[i].id == newcomer->id)
            return gw_fail(scope, GW_ERR_EXISTS, "the node has joined already");
        if (strcmp(state->live.items[i].name, newcomer->name) == 0)
            return gw_fail(scope, GW_ERR_EXISTS, "the job already has a node named '%s'",
                           newcomer->name);
    }
    return gw_ok(scope);
}

/* Tells a newcomer all that it has missed. */
static void brief(gw_scope *scope, const store *state, uint32_t newcomer)
{
    gw_row live = {.scope = scope};
    gw_row gone = {.scope = scope};
    gw_row_add(&gone, gw_string(scope, GONE_EARLIER));
    for (size_t i = 0; i < state->gone.count; i++)
        gw_row_add(&gone, gw_int(scope, state->gone.items[i]));
    for (size_t i = 0; i < state->live.count; i++)
        gw_row_add(&live, gw_member_to_value(scope, &state->live.items[i]));
    if (state->gone.count)
        gw_notify(scope, newcomer, GW_NEWS_GONE, gw_row_args(&gone));
    gw_notify(scope, newcomer, GW_NEWS_JOINED, gw_row_args(&live));
    if (state->has_ended)
        gw_notify(scope, newcomer, GW_NEWS_ENDED, GW_NO_ARGS);
}

static gw_member read_newcomer(gw_scope *scope, gw_args args)
{
    gw_member newcomer = {.id = gw_request_of(scope)->from};
    const char *name = gw_string_arg(scope, args, 0);
    if (*name)
        gw_check_node_name(name, &scope->error);
    gw_text_copy(newcomer.name, sizeof newcomer.name, name);
    newcomer.role = (gw_role)gw_int_arg(scope, args, 1, 0, GW_ROLE_COUNT - 1);
    newcomer.rank = (int)gw_int_arg(scope, args, 2, -1, GW_MOST_NODES - 1);
    char *address = newcomer.address.text;
    gw_text_copy(address, sizeof newcomer.address.text, gw_string_arg(scope, args, 3));
    if (*address && gw_ok(scope))
        gw_address_parse(address, false, &(gw_address){0}, &scope->error);
    newcomer.is_heir = args.count > 4 && gw_as_bool(scope, args.items[4]);
    if (newcomer.is_heir && !scope->node->settings.is_heir)
        gw_fail(scope, GW_ERR_INVALID, "the job was started without --store");
    if (newcomer.is_heir && !*address)
        gw_fail(scope, GW_ERR_INVALID,
                "a server with a store needs an address that others can dial");
    return newcomer;
}

/* Changes come one at a time, so the place stays free while the lock is let go for etcd. */
static gw_value *serve_join(gw_scope *scope, gw_args args, void *data)
{
    store *state = data;
    gw_node *node = scope->node;
    gw_member newcomer = read_newcomer(scope, args);
    gw_value *under_way =
        gw_bool(scope, true); /* so it is not to wait for a fixed count of servers */
    pthread_mutex_lock(&state->lock);
    if (!GW_RESERVE(state->live, 1))
        gw_scope_no_memory(scope);
    if (find_place(scope, state, &newcomer) && node->settings.is_heir) {
        pthread_mutex_unlock(&state->lock);
        gw_archive_write_member(scope, newcomer.id, &newcomer);
        pthread_mutex_lock(&state->lock);
    }
    if (gw_ok(scope) && gw_node_add_member(node, &newcomer, &scope->error)) {
        broadcast(scope, state, GW_NEWS_JOINED, GW_ARGS(gw_member_to_value(scope, &newcomer)));
        state->live.items[state->live.count++] = newcomer;
        if (newcomer.id != node->id)
            brief(scope, state, newcomer.id);
    }
    bool is_under_way =
        state->has_lost_a_server && (node->settings.replicas || node->settings.is_heir);
    pthread_mutex_unlock(&state->lock);
    return is_under_way ? under_way : NULL;
}

void gw_store_strike_off(gw_node *head, uint32_t id, const char *why)
{
    store *state = gw_node_service(head, &store_service);
    gw_scope scope;
    gw_scope_init_on(&scope, head);
    if (gw_node_member(head, id) && !gw_node_is_gone(head, id))
        gw_archive_write_member(&scope, id, NULL);
    bool is_settled = gw_ok(&scope);
    bool was_member = false;
    pthread_mutex_lock(&state->lock);
    for (size_t i = 0; i < state->live.count && is_settled && !was_member; i++) {
        was_member = state->live.items[i].id == id;
        state->has_lost_a_server |= was_member && state->live.items[i].role == GW_ROLE_SERVER;
        if (was_member)
            GW_REMOVE_AT(state->live, i);
    }
    if (was_member) {
        (void)GW_PUSH(state->gone, id); /* without it, a later member's calls there time out */
        broadcast(&scope, state, GW_NEWS_GONE, GW_ARGS(gw_string(&scope, why), gw_int(&scope, id)));
    }
    pthread_mutex_unlock(&state->lock);
    gw_scope_clear(&scope);
    if (is_settled)
        gw_node_lose_peer(head, id, why);
    /* The launcher says more exactly what became of its own processes. */
    if (was_member && strcmp(why, GW_LEFT) != 0 && head->settings.role != GW_ROLE_TOOL)
        gw_log_at(&head->log, GW_LOG_WARNING, "%s is gone: %s", gw_node_name_of(head, id), why);
}

static void report_gone(gw_node *node, uint32_t id, const char *why, bool is_certain)
{
    if (node->settings.is_heir)
        gw_clerk_report(node, id, why, is_certain);
    else
        gw_store_strike_off(node, id, why);
}

static gw_value *serve_leave(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    gw_node *node = scope->node;
    uint32_t leaver = gw_request_of(scope)->from;
    if (!gw_check_is_head(scope))
        return NULL;
    gw_request_finish(gw_request_defer(scope), NULL); /* while there is still a way to it */
    if (leaver != node->id)
        report_gone(node, leaver, GW_LEFT, true);
    return NULL;
}

static void on_unreachable(gw_node *node, void *state, uint32_t peer, const gw_error *reason)
{
    (void)state;
    gw_error why = *reason;
    gw_error_locate(&why, "it died");
    if (gw_node_is_head(node))
        report_gone(node, peer, why.text, false);
}

void gw_store_inherit(gw_scope *scope, const gw_archived_job *job)
{
    gw_node *node = scope->node;
    store *state = gw_node_service(node, &store_service);
    bool *lives = gw_scope_allocate(scope, (size_t)job->reign.last_id + 1, sizeof *lives);
    pthread_mutex_lock(&state->lock);
    state->live.count = state->gone.count = 0;
    state->has_lost_a_server = true;
    if (!GW_RESERVE(state->live, job->member_count) || !GW_RESERVE(state->gone, job->reign.last_id))
        gw_scope_no_memory(scope);
    for (size_t i = 0; i < job->member_count && gw_ok(scope); i++) {
        const gw_member *member = &job->members[i];
        if (member->id != job->reign.head && member->id <= job->reign.last_id) {
            state->live.items[state->live.count++] = *member;
            lives[member->id] = true;
        }
    }
    for (uint32_t id = 1; id <= job->reign.last_id && gw_ok(scope); id++) {
        if (!lives[id])
            state->gone.items[state->gone.count++] = id;
    }
    pthread_mutex_unlock(&state->lock);
    pthread_mutex_lock(&node->lock);
    gw_transport_skip_ids(node->transport, job->reign.last_id);
    pthread_mutex_unlock(&node->lock);
}

void gw_store_proclaim(gw_node *head, int64_t term, uint32_t last_head, const char *why)
{
    store *state = gw_node_service(head, &store_service);
    pthread_mutex_lock(&state->lock);
    GW_EACH_OF (const gw_member, member, state->live) {
        if (member->id == head->id)
            continue;
        pthread_mutex_lock(&head->lock);
        gw_transport_watch(head->transport, member->id);
        pthread_mutex_unlock(&head->lock);
        gw_scope scope;
        gw_scope_init_unseen(&scope, head);
        gw_notify(&scope, member->id, GW_NEWS_HEAD,
                  GW_ARGS(gw_int(&scope, term), gw_member_to_value(&scope, head->self)));
        gw_notify(&scope, member->id, GW_NEWS_GONE,
                  GW_ARGS(gw_string(&scope, why), gw_int(&scope, last_head)));
        brief(&scope, state, member->id);
        gw_scope_clear(&scope);
    }
    pthread_mutex_unlock(&state->lock);
    gw_node_lose_peer(head, last_head, why);
    GW_EACH_OF (const uint32_t, id, state->gone) /* which only this thread changes */
        gw_node_lose_peer(head, *id, GONE_EARLIER);
}

void gw_store_end_job(gw_node *head)
{
    store *state = gw_node_service(head, &store_service);
    gw_scope scope;
    gw_scope_init_on(&scope, head);
    /* First, so that its own services know why the members leave. */
    gw_notify(&scope, head->id, GW_NEWS_ENDED, GW_NO_ARGS);
    pthread_mutex_lock(&state->lock);
    if (!state->has_ended)
        broadcast(&scope, state, GW_NEWS_ENDED, GW_NO_ARGS);
    state->has_ended = true;
    pthread_mutex_unlock(&state->lock);
    gw_scope_clear(&scope);
}

static void on_close(gw_node *node, void *data, gw_error *error)
{
    (void)node, (void)error;
    store *state = data;
    GW_CLEAR(state->live);
    GW_CLEAR(state->gone);
}

static const gw_service store_service = {
    .size = sizeof(store), .on_unreachable = on_unreachable, .on_close = on_close};

bool gw_store_attach(gw_node *node, gw_error *error)
{
    store *state = gw_node_attach(node, &store_service, error);
    if (state)
        state->joining = (gw_store_change){serve_join, state};
    return state && gw_offer_change(node, "gw.store.join", &state->joining, error) &&
           gw_offer(node, "gw.store.leave", serve_leave, NULL, GW_RUN_IN_ORDER, error);
}
