/* The parts that a node keeps, by their parameters' ids. Thread-safe. */
#pragma once

#include "proto/rpc/node.h"
#include "server/part.h"

typedef struct gw_holdings {
    gw_quota quota;
    pthread_mutex_t lock;
    gw_dict by_id;      /* each a gw_dict of parts, held, by number */
    size_t with_rounds; /* how many of those parts have them */
    atomic_bool is_reviewing, has_heard_of_death, is_saving;
} gw_holdings;

/* Those of one tablet, or those of none. */
typedef struct gw_registry {
    gw_holdings *all;
    gw_journal *journal; /* the tablet's */
    gw_quota quota;
    bool is_repeat; /* the call that is being served has been before; under the journal's lock */
} gw_registry;

/* Gives that of no tablet. */
gw_registry *gw_registry_attach(gw_node *node, gw_error *error);
void gw_registry_init(gw_registry *registry, gw_holdings *all, gw_journal *journal);

void gw_registry_add(gw_scope *scope, gw_registry *registry, gw_part *part);
/* All the parts of a parameter, which need not have any. */
void gw_registry_drop(gw_node *node, gw_registry *registry, int64_t id);
/* A copy that is no longer wanted. */
void gw_registry_discard(gw_node *node, gw_part *part, gw_holdings *all);

/* Has another thread go over the parts with rounds, as one does at each tick. */
void gw_registry_review(gw_node *node, gw_registry *registry);

int64_t gw_target_id(gw_scope *scope, gw_value *target);

/* The target for a part that is in no registry, which lasts while someone holds that. */
gw_value *gw_share_part(gw_scope *scope, gw_part *part);

typedef struct gw_part_list {
    size_t count;
    gw_part **items;
} gw_part_list;

/* The scope holds what these find. Finding nothing is an error. */
gw_part *gw_registry_find(gw_scope *scope, gw_registry *registry, gw_value *target, size_t number);
gw_part_list gw_registry_find_all(gw_scope *scope, gw_registry *registry, gw_value *target);

/* The same in all tablets of which this is the primary, and in none. */
gw_part_list gw_registry_find_primary(gw_scope *scope, gw_registry *registry, gw_value *target);
/* NULL, with no error, if it is not there. */
gw_part *gw_registry_look_for(gw_scope *scope, gw_registry *registry, int64_t id, size_t number);

typedef enum gw_selection {
    GW_OWN_PARTS,         /* the registry's */
    GW_PRIMARY_PARTS,     /* all that are no mere copies */
    GW_PARTS_WITH_ROUNDS, /* those of them that have rounds */
} gw_selection;

/* One parameter's are together. */
gw_part_list gw_registry_list(gw_scope *scope, gw_registry *registry, gw_selection selection);
