#include "client/placement.h"

#include "train/atlas.h"
#include "train/directory.h"

gw_node_ids gw_choose_servers(gw_scope *scope, const char *name, const char *wanted)
{
    gw_member_list servers = wanted ? (gw_member_list){0} : gw_node_list(scope, GW_ROLE_SERVER);
    gw_node_ids chosen = {.items = gw_scope_allocate(scope, servers.count + 1, sizeof(uint32_t))};
    if (wanted && chosen.items)
        chosen.items[chosen.count++] = gw_node_find(scope, wanted);
    for (size_t i = 0; chosen.items && i < servers.count; i++) {
        size_t first = gw_hash(gw_text_key(name)) % servers.count;
        uint32_t id = servers.items[(first + i) % servers.count]->id;
        if (!gw_node_is_gone(scope->node, id))
            chosen.items[chosen.count++] = id;
    }
    if (!chosen.count)
        gw_fail(scope, GW_ERR_NOT_FOUND,
                "the job has no server: start the program with `gradwire run`, or set "
                "GRADWIRE_JOIN to the address of a `gradwire serve`");
    return gw_ok(scope) ? chosen : (gw_node_ids){0};
}

/* One that it is the primary of, if there is any. */
static size_t tablet_for(const gw_shard_map *map, uint32_t server)
{
    for (size_t i = 0; i < map->chains.count; i++) {
        if (map->chains.items[i].servers[0] == server)
            return i;
    }
    return server % map->chains.count;
}

gw_node_ids gw_choose_keepers(gw_scope *scope, const char *name, const char *wanted)
{
    gw_node_ids servers = gw_choose_servers(scope, name, wanted);
    const gw_member *first = servers.count ? gw_node_member(scope->node, servers.items[0]) : NULL;
    const gw_shard_map *map = first && first->role == GW_ROLE_SERVER ? gw_atlas_open(scope) : NULL;
    if (!map || !map->chains.count)
        return servers;
    size_t count = map->chains.count;
    size_t start = wanted ? tablet_for(map, first->id) : gw_hash(gw_text_key(name)) % count;
    gw_node_ids chosen = {.items = gw_scope_allocate(scope, count, sizeof(uint32_t))};
    for (; chosen.items && chosen.count < (wanted ? 1 : count); chosen.count++) {
        size_t number = (start + chosen.count) % count;
        chosen.items[chosen.count] = gw_tablet_id(number, map->chains.items[number].generation);
    }
    return chosen;
}

uint32_t gw_module_server_in(gw_scope *scope, gw_value *record)
{
    return (uint32_t)gw_int_arg(scope, gw_items(scope, record), 0, 1, UINT32_MAX);
}

uint32_t gw_place_module(gw_scope *scope, const char *name, const char *wanted, gw_placing placing)
{
    const char *key = gw_scope_print(scope, GW_MODULE_RECORDS "%s", name);
    gw_directory_await_restore(scope);
    while (gw_ok(scope)) {
        gw_stored record = gw_store_get(scope, key);
        uint32_t server = record.revision ? gw_module_server_in(scope, record.value) : 0;
        if (placing == GW_FINDING || (server && !gw_node_is_gone(scope->node, server))) {
            bool is_restored =
                server && gw_as_bool(scope, gw_arg(scope, gw_items(scope, record.value), 1));
            if (server && wanted && !is_restored && server != gw_node_find(scope, wanted))
                gw_fail(scope, GW_ERR_INVALID, "it exists on %s, not on %s",
                        gw_node_name_of(scope->node, server), wanted);
            return gw_ok(scope) ? server : 0;
        }
        gw_node_ids choice = gw_choose_servers(scope, name, wanted);
        if (choice.count &&
            gw_store_swap(scope, key, record.revision,
                          gw_list(scope, GW_ARGS(gw_int(scope, choice.items[0]),
                                                 gw_bool(scope, placing == GW_RESTORING)))))
            return choice.items[0];
    }
    return 0;
}
