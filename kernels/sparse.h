/* A sparse tensor is a sequence of its three parts. Its indices are never on a GPU. */
#pragma once

#include "kernels/keys.h"

/* The layout of a dense tensor, or the one that a sparse tensor stands for. */
bool gw_layout_of(gw_scope *scope, const gw_value *dense_or_sparse, gw_layout *layout);

/* As gw_sparse. With a height of GW_KEYED the indices are keys, as gw_keys_pack gives them. */
gw_value *gw_sparse_of(gw_scope *scope, int64_t height, gw_value *indices, gw_value *values);
/* As that took them. */
gw_value *gw_sparse_raw_indices(gw_scope *scope, const gw_value *sparse);

bool gw_is_keyed(const gw_value *value);
/* Checks that there is a row for each. */
bool gw_sparse_keys(gw_scope *scope, const gw_value *keyed, gw_keys *keys);

/* Adds up its rows, each at its place among so many. */
gw_value *gw_sparse_add_up(gw_scope *scope, const gw_value *sparse, gw_value *places,
                           int64_t height);

/* gw_moved for a dense or a sparse one. Any other value is returned as it is. */
gw_value *gw_moved_if_tensor(gw_scope *scope, gw_value *value, gw_device device);

/* Of two sparse tensors of one layout. It holds the rows of both. */
gw_value *gw_sparse_sum(gw_scope *scope, const gw_value *a, const gw_value *b);
