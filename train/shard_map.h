/* Where the parameters are in a job that has replicas. Their parts lie in a fixed number of
 * tablets, and each tablet on a chain of servers, of which the first is its primary. */
#pragma once

#include "base/value.h"
#include "proto/link/transport.h"
#include "proto/rpc/settings.h"

enum { GW_LONGEST_CHAIN = GW_MOST_REPLICAS + 1 };

typedef struct gw_chain {
    uint32_t generation; /* from 1; a tablet that has lost every copy starts the next, empty */
    uint32_t epoch;      /* rises with every change */
    uint32_t term;       /* the epoch in which its primary took over */

    /* At most one step is under way, which the primary reports when it is ready. */
    uint32_t learning_since; /* if not 0, the last server is being given a copy since that epoch */
    uint32_t leaver;         /* if not 0, it gives up its copy once that one is whole */
    uint32_t heir;           /* if not 0, it is to be primary once all copies are alike */

    uint32_t servers[GW_LONGEST_CHAIN];
    uint32_t count;
} gw_chain;

/* The count if it is not there. */
uint32_t gw_chain_find(const gw_chain *chain, uint32_t server);

static inline bool gw_chain_has(const gw_chain *chain, uint32_t server)
{
    return gw_chain_find(chain, server) < chain->count;
}

static inline uint32_t gw_chain_whole_copies(const gw_chain *chain)
{
    return chain->count - (chain->learning_since != 0);
}

static inline bool gw_chain_is_changing(const gw_chain *chain)
{
    return chain->learning_since || chain->heir;
}

gw_value *gw_chain_to_value(gw_scope *scope, const gw_chain *chain);
gw_chain gw_chain_from_value(gw_scope *scope, const gw_value *value);

/* A counted object, which does not change once it is shared. */
typedef struct gw_shard_map {
    gw_object object;
    int64_t version;
    uint32_t replicas;
    uint32_t wanted_tablets;     /* 0 leaves it to the number of servers */
    GW_ARRAY(uint32_t) draining; /* servers that are to have no copies */
    GW_ARRAY(gw_chain) chains;   /* by tablet; none until the first parameter is created */
} gw_shard_map;

/* The scope owns what these give. */
gw_shard_map *gw_shard_map_create(gw_scope *scope);
gw_value *gw_shard_map_to_value(gw_scope *scope, const gw_shard_map *map);
gw_shard_map *gw_shard_map_from_value(gw_scope *scope, const gw_value *value);

bool gw_shard_map_drains(const gw_shard_map *map, uint32_t server);
size_t gw_shard_map_copies_on(const gw_shard_map *map, uint32_t server);

/* A keeper of parts is a node or one generation of a tablet, whose ids lie above all nodes'. */

static inline uint32_t gw_tablet_id(size_t number, uint32_t generation)
{
    return (GW_LAST_NODE_ID + 1U) | generation * GW_MOST_TABLETS | (uint32_t)number;
}

static inline bool gw_is_tablet(uint32_t keeper)
{
    return keeper > GW_LAST_NODE_ID;
}

static inline uint32_t gw_tablet_number(uint32_t id)
{
    return id % GW_MOST_TABLETS;
}

static inline uint32_t gw_tablet_generation(uint32_t id)
{
    return (id & GW_LAST_NODE_ID) / GW_MOST_TABLETS;
}
