#include "client/placement.h"

#include "proto/store/store.h"

#include <gradwire/parameter.h>
#include <stdio.h>

static uint32_t choose_server(gw_scope *scope, const char *name, const char *wanted)
{
    if (wanted)
        return gw_node_find(scope, wanted);
    gw_member_list servers = gw_node_list(scope, GW_ROLE_SERVER);
    if (servers.count)
        return servers.items[gw_hash(gw_text_key(name)) % servers.count]->id;
    gw_fail(scope, GW_ERR_NOT_FOUND,
            "the job has no server: start the program with `gradwire run`, or set GRADWIRE_JOIN to "
            "the address of a `gradwire serve`");
    return 0;
}

uint32_t gw_place_named(gw_scope *scope, const char *kind, const char *name, const char *wanted,
                        bool may_create)
{
    char key[sizeof "parameter/" + GW_MAX_PARAMETER_NAME];
    snprintf(key, sizeof key, "%s/%s", kind, name);
    uint32_t chosen = may_create || wanted ? choose_server(scope, name, wanted) : 0;
    uint32_t server = gw_store_assign(scope, key, may_create ? chosen : 0);
    if (server && wanted && server != chosen)
        gw_fail(scope, GW_ERR_INVALID, "it exists on %s, not on %s",
                gw_node_name_of(scope->node, server), wanted);
    return gw_ok(scope) ? server : 0;
}
