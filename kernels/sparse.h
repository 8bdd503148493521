/* A sparse tensor is a sequence of its three parts. */
#pragma once

#include "kernels/tensor.h"

/* The layout of a dense tensor, or the one that a sparse tensor stands for. */
bool gw_layout_of(gw_scope *scope, const gw_value *dense_or_sparse, gw_layout *layout);

/* Of two sparse tensors of one layout. It holds the rows of both. */
gw_value *gw_sparse_sum(gw_scope *scope, const gw_value *a, const gw_value *b);
