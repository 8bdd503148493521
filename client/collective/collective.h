/* One collective, from the call to the backend that moves its elements.
 *
 * It starts with a roll call, in which every rank learns what all the others were asked. That finds
 * any mismatch before an element moves, and gives the uneven sizes. Small tensors ride along, and
 * each rank then works its result out alone. */
#pragma once

#include "client/collective/group.h"

/* The numbers cross the wire and never change. */
typedef enum gw_collective_kind {
    GW_BARRIER,
    GW_ALL_REDUCE,
    GW_REDUCE,
    GW_BROADCAST,
    GW_ALL_GATHER,
    GW_GATHER,
    GW_SCATTER,
    GW_ALL_TO_ALL,
    GW_REDUCE_SCATTER,
    GW_COLLECTIVE_KINDS
} gw_collective_kind;

typedef struct gw_collective_traits {
    const char *name;
    bool reduces, is_in_place, takes_parts;
    bool is_from_root, is_to_root; /* otherwise from all, and to all */
} gw_collective_traits;

extern const gw_collective_traits gw_collective_kinds[GW_COLLECTIVE_KINDS];

/* What the program asked for. */
typedef struct gw_collective_call {
    gw_collective_kind kind;
    gw_args tensors;
    gw_reducer reducer;
    int root;
} gw_collective_call;

/* The same once it has been checked. */
typedef struct gw_collective {
    gw_group *group;
    gw_collective_kind kind;
    gw_reducer reducer;
    size_t root;
    gw_device device; /* of this rank's tensors, or if it has none its scope's */

    /* Contiguous: this rank's one tensor, or its part for each rank. */
    size_t give_count;
    gw_tensor **gives;

    /* Once the ranks agree, these are ready to be written. One that works in place or reduces has
     * the first, unless this rank gets nothing. The rest have the second, by the giver's rank, with
     * NULL where nothing comes. This rank's own is there already. */
    gw_tensor *total;
    gw_tensor **gets;
} gw_collective;

static inline const gw_collective_traits *gw_traits_of(const gw_collective *collective)
{
    return &gw_collective_kinds[collective->kind];
}

static inline bool gw_is_giver(const gw_collective *collective, size_t rank)
{
    return !gw_traits_of(collective)->is_from_root || rank == collective->root;
}

static inline bool gw_is_getter(const gw_collective *collective, size_t rank)
{
    return !gw_traits_of(collective)->is_to_root || rank == collective->root;
}

/* Which of a giver's tensors is for that rank. */
static inline size_t gw_part_for(const gw_collective *collective, size_t rank)
{
    return gw_traits_of(collective)->takes_parts ? rank : 0;
}

/* What a kind of device provides: it fills a collective's results, in a group of two or more. A
 * failure breaks the group. */
typedef void gw_collective_backend(gw_scope *scope, const gw_collective *collective);

/* For the CPU, over the nodes' own links. */
gw_collective_backend gw_move_over_links;
gw_collective_backend gw_move_among_gpus;

/* A turn's work, whose data is the call. */
gw_turn_work gw_collective_run;
