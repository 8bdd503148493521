/* One shard of a table: which keys get rows, and which lose them. Each function needs its lock. */
#pragma once

#include "server/table/rows.h"
#include "train/terms.h"

/* Rows that come and go. */
typedef struct gw_tenants {
    gw_rows rows;
    size_t most_bytes; /* 0 for no limit */
    uint32_t hand;     /* where the last search for one to evict began */
    uint32_t broom;    /* at the next whose age is to be looked at */
} gw_tenants;

typedef struct gw_shard {
    pthread_mutex_t lock;
    gw_tenants admitted;
    gw_tenants candidates; /* each one's value is how often it was seen */
} gw_shard;

void gw_shard_init(gw_shard *shard, const gw_terms *terms);
void gw_shard_clear(gw_shard *shard);

typedef enum gw_access {
    GW_READING,   /* changes nothing */
    GW_SIGHTING,  /* a lookup */
    GW_PREPARING, /* for an update that is yet to be accepted */
    GW_UPDATING,
    GW_ASSIGNING
} gw_access;

/* What a request brings to a shard. */
typedef struct gw_visitor {
    const gw_terms *terms;
    gw_access access;
    int64_t steps; /* the table's, before any that this request takes */
    gw_supply supply;
} gw_visitor;

/* The key's row, which it may first have to admit, or GW_NO_ROW. That may be for the supply's
 * trouble. The numbers of all other rows may change. */
uint32_t gw_shard_reach(gw_shard *shard, gw_visitor *visitor, gw_row_key key);

/* The key's row among those, made if need be with no values, or GW_NO_ROW for the supply's trouble.
 */
uint32_t gw_tenants_house(gw_tenants *tenants, gw_visitor *visitor, gw_row_key key);

/* Frees some of the rows that are too old: more than a request with so many keys can add. */
void gw_shard_sweep(gw_shard *shard, const gw_visitor *visitor, size_t keys);
