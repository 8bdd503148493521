#include "train/atlas.h"

#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "train/messages.h"

#include <inttypes.h>

enum { POLL_MS = 2 };

typedef struct atlas {
    GW_ARRAY(gw_chore *) watchers;
    pthread_mutex_t lock;
    gw_shard_map *map; /* held */
} atlas;

static void on_close(gw_node *node, void *data, gw_error *error)
{
    (void)node, (void)error;
    atlas *state = data;
    pthread_mutex_lock(&state->lock);
    gw_object_release(state->map);
    state->map = NULL;
    pthread_mutex_unlock(&state->lock);
    GW_CLEAR(state->watchers);
}

static const gw_service service = {.size = sizeof(atlas), .on_close = on_close};

bool gw_atlas_watch(gw_node *node, gw_chore *chore, gw_error *error)
{
    atlas *state = gw_node_service(node, &service);
    return GW_PUSH(state->watchers, chore) || gw_error_no_memory(error);
}

void gw_atlas_enter(gw_node *node, gw_shard_map *map)
{
    atlas *state = gw_node_service(node, &service);
    pthread_mutex_lock(&state->lock);
    bool is_news = map && (!state->map || map->version > state->map->version);
    if (is_news) {
        gw_object_release(state->map);
        state->map = gw_object_retain(map);
    }
    pthread_mutex_unlock(&state->lock);
    for (size_t i = 0; is_news && map->chains.count && i < state->watchers.count; i++)
        gw_chore_poke(state->watchers.items[i]);
}

bool gw_atlas_is_in_use(gw_node *node)
{
    atlas *state = gw_node_service(node, &service);
    pthread_mutex_lock(&state->lock);
    bool has_map = state->map != NULL;
    pthread_mutex_unlock(&state->lock);
    return has_map;
}

gw_shard_map *gw_atlas_map(gw_scope *scope)
{
    if (!gw_ok(scope))
        return NULL;
    atlas *state = gw_node_service(scope->node, &service);
    pthread_mutex_lock(&state->lock);
    gw_shard_map *map = gw_object_retain(state->map);
    pthread_mutex_unlock(&state->lock);
    return map ? gw_scope_own(scope, map) : NULL;
}

/* Asks the first node for its map. False once the deadline is near. */
static bool inquire(gw_scope *scope, gw_time deadline)
{
    gw_scope asking;
    gw_scope_init_child(&asking, scope);
    gw_value *answer = gw_call_head(&asking, GW_SHARDS_OPEN, GW_NO_ARGS);
    gw_atlas_enter(scope->node, gw_shard_map_from_value(&asking, answer));
    gw_scope_leave_child(&asking, scope, NULL);
    if (gw_deadline_after(2 * (int64_t)POLL_MS) >= deadline)
        gw_fail(scope, GW_ERR_TIMEOUT, "the deadline came before the store had the shard map");
    return gw_pool_pause(scope, POLL_MS);
}

gw_shard_map *gw_atlas_open(gw_scope *scope)
{
    gw_shard_map *map = gw_atlas_map(scope);
    for (gw_time deadline = map ? gw_call_deadline(scope) : 0;
         map && !map->chains.count && inquire(scope, deadline);)
        map = gw_atlas_map(scope);
    return gw_ok(scope) ? map : NULL;
}

gw_chain gw_atlas_peek(gw_node *node, uint32_t tablet)
{
    atlas *state = gw_node_service(node, &service);
    gw_chain chain = {0};
    pthread_mutex_lock(&state->lock);
    if (state->map && gw_tablet_number(tablet) < state->map->chains.count)
        chain = state->map->chains.items[gw_tablet_number(tablet)];
    pthread_mutex_unlock(&state->lock);
    return chain;
}

void gw_explain_lost_tablet(gw_error *error, uint32_t tablet)
{
    gw_error_set(error, GW_ERR_PEER_LOST,
                 "every copy of tablet %" PRIu32 " is gone, so restore the job from a checkpoint",
                 gw_tablet_number(tablet));
}

gw_chain gw_atlas_chain(gw_scope *scope, uint32_t tablet)
{
    if (!gw_node_of(scope))
        return (gw_chain){0};
    gw_chain chain = gw_atlas_peek(scope->node, tablet);
    for (gw_time deadline = 0; chain.generation < gw_tablet_generation(tablet);) {
        deadline = deadline ? deadline : gw_call_deadline(scope);
        if (!inquire(scope, deadline))
            break;
        chain = gw_atlas_peek(scope->node, tablet);
    }
    if (chain.generation > gw_tablet_generation(tablet) || !chain.count)
        gw_explain_lost_tablet(&scope->error, tablet);
    return gw_ok(scope) ? chain : (gw_chain){0};
}

uint32_t gw_keeper_node(gw_scope *scope, uint32_t keeper)
{
    return gw_is_tablet(keeper) ? gw_atlas_chain(scope, keeper).servers[0] : keeper;
}

bool gw_keeper_is_gone(gw_node *node, uint32_t keeper)
{
    return gw_is_tablet(keeper)
               ? gw_atlas_peek(node, keeper).generation > gw_tablet_generation(keeper)
               : gw_node_is_gone(node, keeper);
}

const char *gw_keeper_title(gw_scope *scope, uint32_t keeper)
{
    return gw_is_tablet(keeper)
               ? gw_scope_print(scope, "every copy of tablet %" PRIu32, gw_tablet_number(keeper))
               : gw_node_name_of(scope->node, keeper);
}

static gw_value *hear_news(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_atlas_enter(scope->node, gw_shard_map_from_value(scope, gw_arg(scope, args, 0)));
    return NULL;
}

bool gw_atlas_attach(gw_node *node, gw_error *error)
{
    return gw_node_attach(node, &service, error) &&
           gw_offer(node, GW_SHARDS_NEWS, hear_news, NULL, GW_RUN_IN_ORDER, error);
}
