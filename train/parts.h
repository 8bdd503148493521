/* The shard map at work: which part of a parameter has what, and cutting gradients and keys up to
 * match. */
#pragma once

#include "kernels/keys.h"
#include "train/terms.h"

size_t gw_part_count(const gw_terms *terms);

static inline uint32_t gw_server_of(const gw_terms *terms, size_t part)
{
    return terms->servers.items[part % terms->servers.count];
}

/* The elements of one entry along the first dimension. */
size_t gw_row_size(const gw_layout *layout);

/* Fails the scope if blocks cut through rows, which `user` needs whole. */
bool gw_check_whole_rows(gw_scope *scope, const gw_terms *terms, const char *user);

/* Of a block: some of the rows, or else a vector. */
gw_layout gw_block_layout(const gw_terms *terms, size_t part);

/* A block of a contiguous tensor, or of a sparse one that has been coalesced. */
gw_value *gw_block_of(gw_scope *scope, const gw_terms *terms, gw_value *whole, size_t part);

static inline size_t gw_shard_of(const gw_terms *terms, uint64_t key_hash)
{
    return (key_hash >> 32) * (uint64_t)terms->shards >> 32;
}

/* Fails the scope unless they are of the table's kind. */
bool gw_check_keys(gw_scope *scope, const gw_terms *terms, const gw_keys *keys);

/* Each key once, by part and then by shard. */
typedef struct gw_route {
    gw_keys keys;
    uint32_t *order;   /* of positions among those */
    size_t *starts;    /* in the order, for each part and then the end */
    gw_tensor *places; /* for each position, where its key is in the order */
} gw_route;

bool gw_route_keys(gw_scope *scope, const gw_terms *terms, const gw_keys *keys, gw_route *route);

/* Routes a keyed gradient's keys, and gives the sum of each one's rows, in that order. */
gw_tensor *gw_route_gradient(gw_scope *scope, const gw_terms *terms, gw_value *keyed,
                             gw_route *route);

/* These three are for the parts from `first` up to `end`. */

static inline size_t gw_route_count(const gw_route *route, size_t first, size_t end)
{
    return route->starts[end] - route->starts[first];
}

gw_value *gw_route_pack(gw_scope *scope, const gw_route *route, size_t first, size_t end);
/* From a contiguous matrix with a row for each key of the order. */
gw_tensor *gw_route_rows(gw_scope *scope, const gw_route *route, const gw_tensor *rows,
                         size_t first, size_t end);
