#include "server/tablet/steward.h"

#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "proto/store/membership.h"
#include "proto/store/records.h"
#include "server/tablet/plan.h"
#include "train/atlas.h"
#include "train/messages.h"

#include <inttypes.h>

#define RECORD "shard_map"

typedef struct readiness {
    uint32_t tablet, epoch;
} readiness;

/* Whoever asks goes on asking until the map shows it, so these may be lost. */
typedef struct wishes {
    bool wants_tablets;
    GW_ARRAY(uint32_t) drains;
    GW_ARRAY(readiness) steps;
} wishes;

typedef struct steward {
    gw_chore revising;
    int64_t announced; /* the chore's: the last version that this node has told all of */
    pthread_mutex_t lock;
    wishes wishes;
} steward;

static void clear_wishes(wishes *asked)
{
    GW_CLEAR(asked->drains);
    GW_CLEAR(asked->steps);
}

static int by_id(const void *a, const void *b)
{
    uint32_t first = ((const gw_plan_server *)a)->id;
    uint32_t second = ((const gw_plan_server *)b)->id;
    return (first > second) - (first < second);
}

static gw_plan_servers list_servers(gw_scope *scope)
{
    gw_member_list living = gw_node_list_living(scope);
    gw_plan_servers servers = {
        .items = gw_scope_allocate(scope, living.count + 1, sizeof(gw_plan_server))};
    for (size_t i = 0; servers.items && i < living.count; i++) {
        const char *address = living.items[i]->address.text;
        const char *port = strrchr(address, ':');
        if (living.items[i]->role == GW_ROLE_SERVER)
            servers.items[servers.count++] = (gw_plan_server){
                .id = living.items[i]->id,
                .host = gw_hash((gw_key){address, port ? (size_t)(port - address) : 0})};
    }
    if (servers.items)
        qsort(servers.items, servers.count, sizeof *servers.items, by_id);
    return servers;
}

static void plan(gw_scope *scope, gw_shard_map *map, const wishes *asked)
{
    gw_plan_servers servers = list_servers(scope);
    if (asked->wants_tablets && !map->chains.count && !gw_plan_make_tablets(map, servers.count))
        gw_scope_no_memory(scope);
    GW_EACH_OF (const uint32_t, server, asked->drains) {
        if (!gw_shard_map_drains(map, *server) && !GW_PUSH(map->draining, *server))
            gw_scope_no_memory(scope);
    }
    GW_EACH_OF (const readiness, step, asked->steps) {
        if (step->tablet < map->chains.count)
            gw_plan_take_step(&map->chains.items[step->tablet], step->epoch);
    }
    if (gw_ok(scope))
        gw_plan_revise(map, servers);
}

static bool differ(const gw_shard_map *before, const gw_shard_map *after)
{
    if (before->chains.count != after->chains.count ||
        before->draining.count != after->draining.count)
        return true;
    for (size_t i = 0; i < after->chains.count; i++) {
        if (before->chains.items[i].epoch != after->chains.items[i].epoch)
            return true;
    }
    GW_EACH_OF (const uint32_t, server, after->draining) {
        if (!gw_shard_map_drains(before, *server))
            return true;
    }
    return false;
}

static void mourn(gw_node *node, const gw_shard_map *before, const gw_shard_map *after)
{
    for (size_t i = 0; i < before->chains.count; i++) {
        const gw_chain *last = &before->chains.items[i];
        if (after->chains.items[i].generation != last->generation)
            gw_log_at(&node->log, GW_LOG_WARNING, "every copy of tablet %zu is gone, with %s%s", i,
                      gw_node_name_of(node, last->servers[0]),
                      gw_chain_whole_copies(last) > 1 ? " and the others that had it" : "");
    }
}

static void announce(gw_scope *scope, steward *state, gw_shard_map *map)
{
    gw_atlas_enter(scope->node, map); /* first, for whoever joins meanwhile */
    gw_value *news = gw_shard_map_to_value(scope, map);
    gw_member_list living = gw_node_list_living(scope);
    for (size_t i = 0; i < living.count; i++) {
        if (living.items[i]->id != scope->node->id &&
            !gw_notify_promptly(scope, living.items[i]->id, GW_SHARDS_NEWS, GW_ARGS(news)))
            gw_scope_no_memory(scope);
    }
    if (gw_ok(scope))
        state->announced = map->version;
}

static void revise_with(gw_scope *scope, steward *state, const wishes *asked)
{
    gw_stored record = gw_store_get(scope, RECORD);
    gw_shard_map *before =
        record.revision ? gw_shard_map_from_value(scope, record.value) : gw_atlas_map(scope);
    if (!before)
        return;
    if (before->version != state->announced) /* the last head may not have lived to */
        announce(scope, state, before);
    gw_shard_map *after = gw_shard_map_from_value(scope, gw_shard_map_to_value(scope, before));
    if (after)
        plan(scope, after, asked);
    /* When the job ends its servers all go, and nothing need follow them. */
    if (!after || !gw_ok(scope) || !differ(before, after) || gw_job_has_ended(scope->node))
        return;
    after->version++;
    if (!gw_store_swap(scope, RECORD, record.revision, gw_shard_map_to_value(scope, after))) {
        gw_fail(scope, GW_ERR_FAILED, "the shard map has changed"); /* so it is tried again */
        return;
    }
    mourn(scope->node, before, after);
    announce(scope, state, after);
}

static gw_time revise(gw_scope *scope, void *data)
{
    steward *state = data;
    pthread_mutex_lock(&state->lock);
    wishes asked = state->wishes;
    state->wishes = (wishes){0};
    pthread_mutex_unlock(&state->lock);
    revise_with(scope, state, &asked);
    clear_wishes(&asked);
    return GW_NEVER;
}

/* NULL unless this is the head of a job with replicas. */
static gw_value *map_in_care(gw_scope *scope)
{
    const gw_shard_map *map = gw_node_is_head(scope->node) ? gw_atlas_map(scope) : NULL;
    return map ? gw_shard_map_to_value(scope, map) : NULL;
}

static gw_value *map_or_refusal(gw_scope *scope)
{
    gw_value *map = map_in_care(scope);
    if (!gw_node_is_head(scope->node))
        gw_fail(scope, GW_ERR_PEER_LOST, "this node is not the head");
    return map ? map : gw_fail(scope, GW_ERR_INVALID, "the job was started without --replicas");
}

static gw_value *serve_open(gw_scope *scope, gw_args args, void *data)
{
    (void)args;
    steward *state = data;
    gw_value *map = map_or_refusal(scope);
    if (!map)
        return NULL;
    pthread_mutex_lock(&state->lock);
    state->wishes.wants_tablets = true;
    pthread_mutex_unlock(&state->lock);
    gw_chore_poke(&state->revising);
    return map;
}

static gw_value *serve_drain(gw_scope *scope, gw_args args, void *data)
{
    steward *state = data;
    uint32_t server = (uint32_t)gw_int_arg(scope, args, 0, 1, GW_LAST_NODE_ID);
    gw_value *map = map_or_refusal(scope);
    if (!map)
        return NULL;
    pthread_mutex_lock(&state->lock);
    if (state->wishes.drains.count < GW_MOST_TABLETS && !GW_PUSH(state->wishes.drains, server))
        gw_scope_no_memory(scope);
    pthread_mutex_unlock(&state->lock);
    gw_chore_poke(&state->revising);
    return map;
}

static gw_value *serve_ready(gw_scope *scope, gw_args args, void *data)
{
    steward *state = data;
    readiness step = {(uint32_t)gw_int_arg(scope, args, 0, 0, GW_MOST_TABLETS - 1),
                      (uint32_t)gw_int_arg(scope, args, 1, 1, UINT32_MAX)};
    if (!gw_ok(scope) || !gw_node_is_head(scope->node))
        return NULL;
    pthread_mutex_lock(&state->lock);
    if (state->wishes.steps.count < GW_MOST_TABLETS)
        (void)GW_PUSH(state->wishes.steps, step);
    pthread_mutex_unlock(&state->lock);
    gw_chore_poke(&state->revising);
    return NULL;
}

static void revise_if_in_care(gw_node *node, void *state)
{
    if (gw_node_is_head(node) && gw_atlas_is_in_use(node))
        gw_chore_poke(&((steward *)state)->revising);
}

static void on_gone(gw_node *node, void *state, uint32_t peer)
{
    const gw_member *member = gw_node_member(node, peer);
    if (member && member->role == GW_ROLE_SERVER)
        revise_if_in_care(node, state);
}

/* So every member knows from the start whether the job has replicas. */
static void on_joined(gw_node *node, void *state, const gw_member *member)
{
    if (member->id == node->id)
        return;
    gw_scope scope;
    gw_scope_init_unseen(&scope, node);
    gw_patience patience = {0};
    gw_value *map;
    do
        map = map_in_care(&scope);
    while (gw_outwait_shortage(&patience, &scope.error));
    if (map)
        gw_notify(&scope, member->id, GW_SHARDS_NEWS, GW_ARGS(map));
    gw_scope_clear(&scope);
    if (member->role == GW_ROLE_SERVER)
        revise_if_in_care(node, state);
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)node, (void)error;
    clear_wishes(&((steward *)state)->wishes);
}

static bool make_first_map(gw_node *node, gw_error *error)
{
    gw_scope scope;
    gw_scope_init_unseen(&scope, node);
    gw_shard_map *map = gw_shard_map_create(&scope);
    if (map) {
        map->version = 1;
        map->replicas = node->settings.replicas ? (uint32_t)node->settings.replicas : 1;
        map->wanted_tablets = (uint32_t)node->settings.tablets;
        gw_atlas_enter(node, map);
    }
    gw_scope_clear(&scope);
    return map || gw_error_no_memory(error);
}

bool gw_check_replicas(gw_node *node, gw_error *error)
{
    uint32_t given = (uint32_t)node->settings.replicas;
    gw_scope scope;
    gw_scope_init_unseen(&scope, node);
    const gw_shard_map *map = gw_atlas_map(&scope);
    if (given && !map)
        gw_fail(&scope, GW_ERR_INVALID, "the job was started without --replicas");
    else if (given && map->replicas != given)
        gw_fail(&scope, GW_ERR_INVALID, "the job has --replicas %" PRIu32 ", not %" PRIu32,
                map->replicas, given);
    gw_scope_clear(&scope);
    return gw_ok(&scope) || gw_error_copy(error, &scope.error);
}

bool gw_steward_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {.size = sizeof(steward),
                                       .on_gone = on_gone,
                                       .on_joined = on_joined,
                                       .on_promoted = revise_if_in_care,
                                       .on_close = on_close};
    const gw_settings *settings = &node->settings;
    if (!gw_may_be_head(settings))
        return true;
    steward *state = gw_node_attach(node, &service, error);
    if (!state)
        return false;
    gw_chore_attach(node, &state->revising, revise, state);
    bool starts_map = settings->is_founder && (settings->replicas || settings->is_heir);
    return (!starts_map || make_first_map(node, error)) &&
           gw_offer(node, GW_SHARDS_OPEN, serve_open, state, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, GW_SHARDS_DRAIN, serve_drain, state, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, GW_SHARDS_READY, serve_ready, state, GW_RUN_IN_ORDER, error);
}
