/* The copies of tablets that a server has, and their upkeep: following the shard map, teaching
 * learners, and telling the head when a step is ready. Thread-safe. */
#pragma once

#include "server/tablet/tablet.h"

typedef struct gw_tablets {
    gw_node *node;
    gw_registry *registry; /* of the parts that are in no tablet */
    gw_chore upkeep;
    pthread_mutex_t lock;
    gw_dict by_number;             /* they last as long as the node's memory */
    GW_ARRAY(void *) offered_data; /* to be freed with that */
} gw_tablets;

gw_tablets *gw_tablets_attach(gw_node *node, gw_registry *registry, gw_error *error);

/* From a call whose first arguments are a tablet and its chain, which is adopted if it is news.
 * Unless it gives NULL, the caller has the journal's lock. */
gw_tablet *gw_tablets_lock(gw_scope *scope, gw_tablets *tablets, gw_args args, gw_chain *chain);
