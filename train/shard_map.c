#include "train/shard_map.h"

enum { FIXED_BYTES = offsetof(gw_chain, servers) };
enum { VERSION, REPLICAS, WANTED_TABLETS, DRAINING, CHAINS };

uint32_t gw_chain_find(const gw_chain *chain, uint32_t server)
{
    uint32_t place = 0;
    while (place < chain->count && chain->servers[place] != server)
        place++;
    return place;
}

gw_value *gw_chain_to_value(gw_scope *scope, const gw_chain *chain)
{
    return gw_bytes(scope, chain, FIXED_BYTES + chain->count * sizeof(uint32_t));
}

static bool is_sound(const gw_chain *chain)
{
    for (uint32_t i = 0; i < chain->count; i++) {
        if (!chain->servers[i] || gw_chain_find(chain, chain->servers[i]) != i)
            return false;
    }
    return chain->generation && (!chain->learning_since || chain->count > 1) &&
           (!chain->heir || gw_chain_has(chain, chain->heir)) &&
           (!chain->leaver || gw_chain_has(chain, chain->leaver));
}

gw_chain gw_chain_from_value(gw_scope *scope, const gw_value *value)
{
    gw_chain chain = {0};
    if (!gw_value_expect(scope, value, GW_BYTES))
        return chain;
    const gw_blob *blob = (const gw_blob *)value;
    if (blob->length >= FIXED_BYTES && blob->length <= offsetof(gw_chain, count) &&
        blob->length % sizeof(uint32_t) == 0) {
        memcpy(&chain, blob->bytes, blob->length);
        chain.count = (uint32_t)((blob->length - FIXED_BYTES) / sizeof(uint32_t));
    }
    if (is_sound(&chain))
        return chain;
    gw_fail(scope, GW_ERR_INVALID, "a tablet's chain is malformed");
    return (gw_chain){0};
}

static void destroy(void *self)
{
    gw_shard_map *map = self;
    GW_CLEAR(map->draining);
    GW_CLEAR(map->chains);
}

gw_shard_map *gw_shard_map_create(gw_scope *scope)
{
    return gw_scope_create(scope, sizeof(gw_shard_map), destroy);
}

gw_value *gw_shard_map_to_value(gw_scope *scope, const gw_shard_map *map)
{
    gw_row draining = {.scope = scope};
    gw_row chains = {.scope = scope};
    GW_EACH_OF (const uint32_t, server, map->draining)
        gw_row_add(&draining, gw_int(scope, *server));
    GW_EACH_OF (const gw_chain, chain, map->chains)
        gw_row_add(&chains, gw_chain_to_value(scope, chain));
    return gw_list(
        scope,
        GW_ARGS([VERSION] = gw_int(scope, map->version), [REPLICAS] = gw_int(scope, map->replicas),
                [WANTED_TABLETS] = gw_int(scope, map->wanted_tablets),
                [DRAINING] = gw_list(scope, gw_row_args(&draining)),
                [CHAINS] = gw_list(scope, gw_row_args(&chains))));
}

gw_shard_map *gw_shard_map_from_value(gw_scope *scope, const gw_value *value)
{
    gw_args fields = gw_items(scope, value);
    gw_args draining = gw_list_arg(scope, fields, DRAINING);
    gw_args chains = gw_list_arg(scope, fields, CHAINS);
    if (chains.count > GW_MOST_TABLETS)
        gw_fail(scope, GW_ERR_LIMIT, "a job has at most %d tablets", GW_MOST_TABLETS);
    gw_shard_map *map = gw_shard_map_create(scope);
    if (!map || !GW_RESERVE(map->draining, draining.count) ||
        !GW_RESERVE(map->chains, chains.count))
        return gw_scope_no_memory(scope);
    map->version = gw_int_arg(scope, fields, VERSION, 1, INT64_MAX / 2);
    map->replicas = (uint32_t)gw_int_arg(scope, fields, REPLICAS, 1, GW_MOST_REPLICAS);
    map->wanted_tablets = (uint32_t)gw_int_arg(scope, fields, WANTED_TABLETS, 0, GW_MOST_TABLETS);
    for (size_t i = 0; i < draining.count; i++)
        map->draining.items[map->draining.count++] =
            (uint32_t)gw_int_arg(scope, draining, i, 1, GW_LAST_NODE_ID);
    for (size_t i = 0; i < chains.count; i++)
        map->chains.items[map->chains.count++] = gw_chain_from_value(scope, chains.items[i]);
    return gw_ok(scope) ? map : NULL;
}

bool gw_shard_map_drains(const gw_shard_map *map, uint32_t server)
{
    GW_EACH_OF (const uint32_t, each, map->draining) {
        if (*each == server)
            return true;
    }
    return false;
}

size_t gw_shard_map_copies_on(const gw_shard_map *map, uint32_t server)
{
    size_t copies = 0;
    GW_EACH_OF (const gw_chain, chain, map->chains)
        copies += gw_chain_has(chain, server);
    return copies;
}
