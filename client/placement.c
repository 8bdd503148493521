#include "client/placement.h"

#include "proto/store/records.h"

#include <gradwire/parameter.h>
#include <stdio.h>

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

uint32_t gw_place_module(gw_scope *scope, const char *name, const char *wanted, bool may_create)
{
    char key[sizeof "module/" + GW_MAX_PARAMETER_NAME];
    snprintf(key, sizeof key, "module/%s", name);
    gw_node_ids choice =
        may_create || wanted ? gw_choose_servers(scope, name, wanted) : (gw_node_ids){0};
    uint32_t chosen = choice.count ? choice.items[0] : 0;
    uint32_t server = 0;
    for (bool is_settled = false; !is_settled && gw_ok(scope);) {
        gw_stored record = gw_store_get(scope, key);
        server = record.revision ? (uint32_t)gw_as_int(scope, record.value) : 0;
        is_settled = !may_create || (server && !gw_node_is_gone(scope->node, server));
        if (!is_settled && gw_store_swap(scope, key, record.revision, gw_int(scope, chosen)))
            return chosen;
    }
    if (server && wanted && server != chosen)
        gw_fail(scope, GW_ERR_INVALID, "it exists on %s, not on %s",
                gw_node_name_of(scope->node, server), wanted);
    return gw_ok(scope) ? server : 0;
}
