/* Ranks as errors name them. */
#pragma once

#include "client/collective/group.h"

/* All zeros is empty. */
typedef struct gw_rank_set {
    size_t count;
    bool has[GW_MAX_GROUP_SIZE];
} gw_rank_set;

static inline void gw_rank_set_add(gw_rank_set *set, size_t rank)
{
    set->count += !set->has[rank];
    set->has[rank] = true;
}

typedef struct gw_ranks_text {
    char text[3 * GW_MAX_NODE_NAME + 40];
} gw_ranks_text;

/* "ranks 0, 2 (worker0, worker2)", or of many "ranks 0-5, 9". It is "" for none. */
gw_ranks_text gw_ranks_format(const gw_group *group, const gw_rank_set *set);

/* "rank 1 (worker1)" */
gw_ranks_text gw_rank_format(const gw_group *group, size_t rank);
#define GW_SHOW_RANK(group, rank) (gw_rank_format(group, rank).text)
