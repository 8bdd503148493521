#include "proto/store/store.h"

#include "base/log.h"
#include "base/text.h"
#include "proto/rpc/call.h"
#include "proto/rpc/request.h"

#include <stdio.h>

typedef struct store {
    pthread_mutex_t lock; /* held while news goes out, so that all hear it in one order */
    GW_ARRAY(gw_member) live;
    GW_ARRAY(uint32_t) gone;
    bool has_ended;
} store;

static const gw_service store_service;

static gw_value *describe(gw_scope *scope, const gw_member *member)
{
    return gw_list(scope, GW_ARGS(gw_int(scope, member->id), gw_string(scope, member->name),
                                  gw_int(scope, member->role), gw_int(scope, member->rank),
                                  gw_string(scope, member->address.text)));
}

static void broadcast(gw_scope *scope, const store *state, const char *news, gw_args args)
{
    for (size_t i = 0; i < state->live.count; i++) {
        if (state->live.items[i].id != GW_FOUNDER)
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
    gw_row_add(&gone, gw_string(scope, "it left or died earlier"));
    for (size_t i = 0; i < state->gone.count; i++)
        gw_row_add(&gone, gw_int(scope, state->gone.items[i]));
    for (size_t i = 0; i < state->live.count; i++)
        gw_row_add(&live, describe(scope, &state->live.items[i]));
    if (state->gone.count)
        gw_notify(scope, newcomer, GW_NEWS_GONE, gw_row_args(&gone));
    gw_notify(scope, newcomer, GW_NEWS_JOINED, gw_row_args(&live));
    if (state->has_ended)
        gw_notify(scope, newcomer, GW_NEWS_ENDED, GW_NO_ARGS);
}

static gw_value *serve_join(gw_scope *scope, gw_args args, void *data)
{
    store *state = data;
    gw_member newcomer = {.id = gw_request_of(scope)->from};
    const char *name = gw_string_arg(scope, args, 0);
    if (*name && !gw_check_node_name(name, &scope->error))
        return NULL;
    gw_text_copy(newcomer.name, sizeof newcomer.name, name);
    newcomer.role = (gw_role)gw_int_arg(scope, args, 1, 0, GW_ROLE_COUNT - 1);
    newcomer.rank = (int)gw_int_arg(scope, args, 2, -1, GW_MOST_NODES - 1);
    gw_text_copy(newcomer.address.text, sizeof newcomer.address.text,
                 gw_string_arg(scope, args, 3));

    pthread_mutex_lock(&state->lock);
    if (!GW_RESERVE(state->live, 1))
        gw_scope_no_memory(scope);
    if (find_place(scope, state, &newcomer) &&
        gw_node_add_member(scope->node, &newcomer, &scope->error)) {
        broadcast(scope, state, GW_NEWS_JOINED, GW_ARGS(describe(scope, &newcomer)));
        state->live.items[state->live.count++] = newcomer;
        if (newcomer.id != GW_FOUNDER)
            brief(scope, state, newcomer.id);
    }
    pthread_mutex_unlock(&state->lock);
    return NULL;
}

/* Returns whether it had been a member. */
static bool declare_gone(gw_node *node, store *state, uint32_t id, const char *why)
{
    gw_scope scope;
    gw_scope_init_on(&scope, node);
    bool was_member = false;
    pthread_mutex_lock(&state->lock);
    for (size_t i = 0; i < state->live.count && !was_member; i++) {
        was_member = state->live.items[i].id == id;
        if (was_member)
            GW_REMOVE_AT(state->live, i);
    }
    if (was_member) {
        (void)GW_PUSH(state->gone, id); /* without it, a later member's calls there time out */
        broadcast(&scope, state, GW_NEWS_GONE, GW_ARGS(gw_string(&scope, why), gw_int(&scope, id)));
    }
    pthread_mutex_unlock(&state->lock);
    gw_scope_clear(&scope);
    gw_node_lose_peer(node, id, why);
    return was_member;
}

static gw_value *serve_leave(gw_scope *scope, gw_args args, void *state)
{
    (void)args;
    gw_node *node = scope->node;
    uint32_t leaver = gw_request_of(scope)->from;
    gw_request_finish(gw_request_defer(scope), NULL); /* while there is still a way to it */
    if (leaver != GW_FOUNDER)
        declare_gone(node, state, leaver, GW_LEFT);
    return NULL;
}

static void on_unreachable(gw_node *node, void *state, uint32_t peer, const gw_error *reason)
{
    gw_error why = *reason;
    gw_error_locate(&why, "it died");
    /* The launcher says more exactly what became of its own processes. */
    if (declare_gone(node, state, peer, why.text) && node->settings.role != GW_ROLE_TOOL)
        gw_log_at(&node->log, GW_LOG_WARNING, "%s is gone: %s", gw_node_name_of(node, peer),
                  why.text);
}

void gw_store_end_job(gw_node *founder)
{
    store *state = gw_node_service(founder, &store_service);
    gw_scope scope;
    gw_scope_init_on(&scope, founder);
    pthread_mutex_lock(&state->lock);
    if (!state->has_ended)
        broadcast(&scope, state, GW_NEWS_ENDED, GW_NO_ARGS);
    state->has_ended = true;
    pthread_mutex_unlock(&state->lock);
    gw_notify(&scope, GW_FOUNDER, GW_NEWS_ENDED, GW_NO_ARGS);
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

bool gw_store_attach(gw_node *founder, gw_error *error)
{
    store *state = gw_node_attach(founder, &store_service, error);
    return state && gw_offer(founder, "gw.store.join", serve_join, state, GW_RUN_IN_ORDER, error) &&
           gw_offer(founder, "gw.store.leave", serve_leave, state, GW_RUN_IN_ORDER, error);
}
