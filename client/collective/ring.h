/* The pipelined ring. Each rank has a segment, which may be empty. To be reduced, a segment goes
 * round from the rank after its own, and each adds its share. To be spread, it goes round from its
 * own. So a rank sends each byte at most once for each of the two.
 *
 * Segments move in pieces that fit the cache, and a piece makes all its hops before later ones
 * start. Only a few are under way, so the memory that it takes does not grow with the tensor. */
#pragma once

#include "client/collective/collective.h"
#include "client/collective/transfers.h"

/* Both have the same length, which every rank agrees on. Either may lack a buffer that this rank
 * has no use for, and they may be the same bytes. */
typedef struct gw_segment_route {
    gw_stretch share, result;
} gw_segment_route;

void gw_run_ring(gw_scope *scope, const gw_collective *collective, const gw_segment_route *segments,
                 bool reduces, bool spreads);
