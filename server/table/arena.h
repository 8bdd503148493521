/* A table's memory, which only grows and is freed all at once. So growth moves nothing, and a large
 * table lies in huge pages, without which each row would also miss the TLB. Thread-safe. */
#pragma once

#include "server/quota.h"

typedef struct gw_region {
    char *bytes;
    size_t size;
} gw_region;

/* Start it as zeros with the quota. */
typedef struct gw_arena {
    gw_quota *quota;
    atomic_size_t charged;
    pthread_mutex_t lock;
    GW_ARRAY(gw_region) regions;
    size_t left; /* in the last */
} gw_arena;

void gw_arena_clear(gw_arena *arena);

/* One thread's use of an arena. */
typedef struct gw_supply {
    gw_arena *arena;
    bool may_exceed;   /* the quota, for an update that has begun and must not stop half way */
    gw_status trouble; /* GW_ERR_LIMIT or GW_ERR_NO_MEMORY, once something has been refused */
} gw_supply;

/* Zeroed, and aligned to 64. */
void *gw_supply_take(gw_supply *supply, size_t size);

/* For memory from elsewhere that is to count as the arena's. */
bool gw_supply_charge(gw_supply *supply, size_t size);
void gw_arena_refund(gw_arena *arena, size_t size);

/* Notes a failed allocation. Returns NULL. */
void *gw_supply_no_memory(gw_supply *supply);
