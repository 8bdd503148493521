#include "server/tablet/tablets.h"

#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "server/tablet/effects.h"
#include "server/tablet/lesson.h"
#include "train/atlas.h"
#include "train/messages.h"

/* NULL, with no error, if there is none and it may not be made. */
static gw_tablet *find(gw_scope *scope, gw_tablets *tablets, uint32_t number, bool may_make)
{
    pthread_mutex_lock(&tablets->lock);
    gw_tablet *found = gw_dict_get(&tablets->by_number, GW_KEY_OF(number));
    gw_tablet *made = found || !may_make ? NULL : calloc(1, sizeof *made);
    if (made && gw_dict_put(&tablets->by_number, GW_KEY_OF(number), made))
        gw_tablet_init(found = made, tablets->node, tablets->registry->all, &tablets->upkeep,
                       number);
    else
        free(made);
    pthread_mutex_unlock(&tablets->lock);
    return found || !may_make ? found : gw_scope_no_memory(scope);
}

static uint32_t number_in(gw_scope *scope, gw_args args)
{
    return (uint32_t)gw_int_arg(scope, args, 0, 0, GW_MOST_TABLETS - 1);
}

gw_tablet *gw_tablets_lock(gw_scope *scope, gw_tablets *tablets, gw_args args, gw_chain *chain)
{
    uint32_t number = number_in(scope, args);
    *chain = gw_chain_from_value(scope, gw_arg(scope, args, 1));
    if (!gw_chain_has(chain, tablets->node->id))
        gw_fail(scope, GW_ERR_INVALID, "this node is not in the tablet's chain");
    gw_tablet *tablet = gw_ok(scope) ? find(scope, tablets, number, true) : NULL;
    if (tablet) {
        pthread_mutex_lock(&tablet->journal.lock);
        gw_tablet_adopt(tablet, chain);
    }
    return tablet;
}

static gw_value *serve_append(gw_scope *scope, gw_args args, void *tablets)
{
    gw_replica_message message = {.from = gw_request_of(scope)->from,
                                  .index = (uint64_t)gw_int_arg(scope, args, 2, 1, INT64_MAX),
                                  .base = (uint64_t)gw_int_arg(scope, args, 3, 0, INT64_MAX),
                                  .content = gw_arg(scope, args, 4)};
    gw_chain chain;
    gw_tablet *tablet = gw_tablets_lock(scope, tablets, args, &chain);
    if (!tablet)
        return NULL;
    message.epoch = chain.epoch;
    /* It is passed on first, since nobody can see this copy before the lock is released. The scope
     * is not the request's, which its sender's death would interrupt. */
    if (gw_tablet_receive(tablet, &message)) {
        gw_scope applying;
        gw_scope_init_on(&applying, scope->node);
        gw_change_apply(&applying, tablet, message.content);
        if (!gw_ok(&applying))
            gw_tablet_give_up(tablet, &applying.error);
        gw_scope_clear(&applying);
    }
    pthread_mutex_unlock(&tablet->journal.lock);
    return NULL;
}

static gw_value *serve_ack(gw_scope *scope, gw_args args, void *tablets)
{
    gw_replica_message message = {.from = gw_request_of(scope)->from,
                                  .epoch = (uint32_t)gw_int_arg(scope, args, 1, 1, UINT32_MAX),
                                  .index = (uint64_t)gw_int_arg(scope, args, 2, 0, INT64_MAX)};
    gw_tablet *tablet = find(scope, tablets, number_in(scope, args), false);
    if (tablet && gw_ok(scope))
        gw_tablet_hear_ack(tablet, &message);
    return NULL;
}

/* Of its numbers and its chain, which may change at once. */
static gw_replica glimpse(gw_tablet *tablet)
{
    pthread_mutex_lock(&tablet->lock);
    gw_replica seen = tablet->replica;
    pthread_mutex_unlock(&tablet->lock);
    return seen;
}

/* Again and again, since the head may die with it. */
static void report_ready(gw_tablet *tablet, uint32_t epoch)
{
    if (epoch == tablet->reported_epoch && gw_now() < tablet->reports_again_at)
        return;
    tablet->reported_epoch = epoch;
    tablet->reports_again_at = gw_deadline_after(GW_TICK_MS);
    gw_notify_numbers(tablet->node, tablet->node->head, GW_SHARDS_READY,
                      (uint64_t[]){tablet->number, epoch}, 2);
}

static gw_time look_after(gw_tablet *tablet, const gw_chain *latest, bool is_closing)
{
    if (is_closing || latest->epoch > glimpse(tablet).chain.epoch) {
        pthread_mutex_lock(&tablet->journal.lock);
        gw_tablet_adopt(tablet, latest);
        if (is_closing) /* which waits for these, while the next primary waits for its end */
            gw_tablet_retire(tablet);
        pthread_mutex_unlock(&tablet->journal.lock);
    }
    gw_replica seen = glimpse(tablet);
    bool is_at_rest = seen.chain.heir && gw_replica_is_primary(&seen) && seen.acked == seen.last;
    if (gw_lesson_continue(tablet, &seen) || is_at_rest)
        report_ready(tablet, seen.chain.epoch);
    return gw_tablet_tick(tablet);
}

static gw_time keep_up(gw_scope *scope, void *data)
{
    gw_node *node = scope->node;
    const gw_shard_map *map = gw_atlas_map(scope);
    pthread_mutex_lock(&node->lock);
    bool is_closing = node->stage == GW_NODE_CLOSING;
    pthread_mutex_unlock(&node->lock);
    gw_time due = GW_NEVER;
    for (uint32_t number = 0; map && number < map->chains.count; number++) {
        const gw_chain *chain = &map->chains.items[number];
        gw_tablet *tablet = find(scope, data, number, gw_chain_has(chain, node->id));
        if (tablet)
            due = gw_earlier(gw_earlier(due, look_after(tablet, chain, is_closing)),
                             gw_deadline_after(GW_TICK_MS));
    }
    return due;
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)node, (void)error;
    gw_dict_walk walk = {.dict = &((gw_tablets *)state)->by_number};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        gw_tablet_clear(entry->value);
}

static void on_free(void *state)
{
    gw_tablets *tablets = state;
    gw_dict_clear(&tablets->by_number, free);
    while (tablets->offered_data.count)
        free(tablets->offered_data.items[--tablets->offered_data.count]);
    GW_CLEAR(tablets->offered_data);
}

gw_tablets *gw_tablets_attach(gw_node *node, gw_registry *registry, gw_error *error)
{
    static const gw_service service = {
        .size = sizeof(gw_tablets), .on_close = on_close, .on_free = on_free};
    gw_tablets *tablets = gw_node_attach(node, &service, error);
    if (!tablets)
        return NULL;
    tablets->node = node;
    tablets->registry = registry;
    gw_chore_attach(node, &tablets->upkeep, keep_up, tablets);
    bool is_attached =
        (node->settings.role != GW_ROLE_SERVER || gw_atlas_watch(node, &tablets->upkeep, error)) &&
        gw_offer(node, GW_CHAIN_APPEND, serve_append, tablets, GW_RUN_IN_CONTROL_LANE, error) &&
        gw_offer(node, GW_CHAIN_ACK, serve_ack, tablets, GW_RUN_IN_ORDER, error);
    return is_attached ? tablets : NULL;
}
