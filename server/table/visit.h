/* One request's way through a table's shards. It holds only the locks of those that it is at
 * or is about to come to, and a large one is shared out over the cores. */
#pragma once

#include "kernels/update.h"
#include "server/table/columns.h"

typedef struct gw_stop {
    uint64_t hash;
    gw_shard *shard;
} gw_stop;

typedef struct gw_visit {
    gw_visitor visitor;
    gw_shard *shards; /* those of one part */

    float *out;                 /* if set, it gets each key's row */
    const gw_update *update;    /* if set, its gradient has a row for each key */
    const gw_given_rows *given; /* if set, they become the keys' rows */

    /* From gw_visit_plan. */
    gw_keys keys;
    gw_stop *stops; /* one for each key */
    uint32_t *runs; /* where each run of one shard's keys starts, and then the end */
    size_t run_count;
    _Atomic gw_status trouble;
} gw_visit;

/* Fails the scope if a key is not of that part. Keys that come in the order of shards are quickest.
 */
bool gw_visit_plan(gw_scope *scope, gw_visit *visit, size_t part);

/* Whether any of its keys has no row. */
bool gw_visit_has_strangers(const gw_visit *visit);

/* Gives the supply's trouble, with which it stops early. */
gw_status gw_visit_run(gw_visit *visit);
