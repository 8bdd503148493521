/* The parts that a node keeps, by their parameters' ids. Thread-safe. */
#pragma once

#include "proto/rpc/node.h"
#include "server/part.h"

typedef struct gw_registry {
    gw_quota quota;
    pthread_mutex_t lock;
    gw_dict by_id;      /* each a gw_dict of parts, held, by number */
    size_t with_rounds; /* how many of those parts have them */
    atomic_bool is_reviewing, has_heard_of_death, is_saving;
} gw_registry;

gw_registry *gw_registry_attach(gw_node *node, gw_error *error);

void gw_registry_add(gw_scope *scope, gw_registry *registry, gw_part *part);
/* All the parts of a target, which need not have any. */
void gw_registry_drop(gw_scope *scope, gw_registry *registry, gw_value *target);

/* Has another thread go over the parts with rounds, as one does at each tick. */
void gw_registry_review(gw_node *node, gw_registry *registry);

/* The target for a part that is in no registry, which lasts while someone holds that. */
gw_value *gw_share_part(gw_scope *scope, gw_part *part);

typedef struct gw_part_list {
    size_t count;
    gw_part **items;
} gw_part_list;

/* The scope holds what these find. Finding nothing is an error. */
gw_part *gw_registry_find(gw_scope *scope, gw_registry *registry, gw_value *target, size_t number);
gw_part_list gw_registry_find_all(gw_scope *scope, gw_registry *registry, gw_value *target);

/* Every part here, or only those with rounds. One parameter's are together. */
gw_part_list gw_registry_list(gw_scope *scope, gw_registry *registry, bool only_with_rounds);
