#include "client/checkpoint/checkpoint.h"

#include "client/placement.h"

#include <limits.h>

void gw_put_home(gw_row *entry, uint32_t node)
{
    gw_scope *scope = entry->scope;
    const gw_member *member = gw_node_member(scope->node, node);
    gw_row_put(entry, "home", gw_string(scope, gw_node_name_of(scope->node, node)));
    gw_row_put(entry, "home_rank", gw_int(scope, member ? member->rank : 0));
}

/* By its rank, so that what was together stays together. */
const char *gw_find_home(gw_scope *scope, gw_value *entry)
{
    gw_node *node = scope->node;
    const char *name = gw_as_string(scope, gw_get(scope, entry, "home"));
    size_t rank = (size_t)gw_int_in(scope, entry, "home_rank", 0, INT_MAX);
    pthread_mutex_lock(&node->lock);
    const gw_member *namesake = gw_member_by_name(&node->members, name);
    bool is_there = namesake && !namesake->is_gone;
    pthread_mutex_unlock(&node->lock);
    if (is_there)
        return name;
    gw_node_ids servers = gw_choose_servers(scope, "", NULL);
    return servers.count ? gw_node_name_of(node, servers.items[rank % servers.count]) : "";
}
