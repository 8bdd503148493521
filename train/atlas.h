/* The latest shard map that this node has heard of, and where a keeper of parts is by that.
 * Thread-safe. */
#pragma once

#include "proto/rpc/chore.h"
#include "train/shard_map.h"

bool gw_atlas_attach(gw_node *node, gw_error *error);

/* Before the node starts: has the chore poked at each new map. */
bool gw_atlas_watch(gw_node *node, gw_chore *chore, gw_error *error);

/* An older one is ignored. */
void gw_atlas_enter(gw_node *node, gw_shard_map *map);

/* Whether the job has replicas. */
bool gw_atlas_is_in_use(gw_node *node);

/* The scope holds what these two give, which is NULL in a job without replicas. */
gw_shard_map *gw_atlas_map(gw_scope *scope);
/* With its tablets, which this may be the first to ask for. */
gw_shard_map *gw_atlas_open(gw_scope *scope);

/* A tablet's. It fails, naming the tablet, if every copy of that is gone. */
gw_chain gw_atlas_chain(gw_scope *scope, uint32_t tablet);
/* The same without waiting or failing: its generation may be any, and is 0 if it is unknown. */
gw_chain gw_atlas_peek(gw_node *node, uint32_t tablet);
void gw_explain_lost_tablet(gw_error *error, uint32_t tablet);

/* The node that serves a keeper's parts now. */
uint32_t gw_keeper_node(gw_scope *scope, uint32_t keeper);
bool gw_keeper_is_gone(gw_node *node, uint32_t keeper);
/* For "... is gone". */
const char *gw_keeper_title(gw_scope *scope, uint32_t keeper);
