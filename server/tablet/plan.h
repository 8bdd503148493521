/* How the shard map follows the servers. No clocks, locks or messages.
 *
 * A chain only ever loses a server, gains a learner at its end, or takes a step that its primary
 * has reported ready. So each whole copy that it lists has every update that was acknowledged. */
#pragma once

#include "train/shard_map.h"

typedef struct gw_plan_server {
    uint64_t host; /* the same for those that would fail together */
    uint32_t id;

    /* The plan's own. */
    bool is_draining;
    int copies, primaries; /* once the steps that are under way have been taken */
} gw_plan_server;

/* All that are alive, by rising id. */
typedef struct gw_plan_servers {
    size_t count;
    gw_plan_server *items;
} gw_plan_servers;

/* Gives a map its tablets, which gw_plan_revise then places. False when out of memory. */
bool gw_plan_make_tablets(gw_shard_map *map, size_t servers);

/* Takes the step that was under way in that epoch, unless the chain has changed since. */
void gw_plan_take_step(gw_chain *chain, uint32_t epoch);

/* Drops the dead, and starts the steps that restore copies, empty the servers that drain, keep a
 * tablet's copies on different hosts and even out the load, in that order of need. */
void gw_plan_revise(gw_shard_map *map, gw_plan_servers servers);
