/* What the tests of checkpoints share. */
#pragma once

#include "tests/support/parameters.h"

/* One of everything that a checkpoint has. */
typedef struct zoo {
    gw_optimizer *all;
    gw_value *wide, *pinned, *frozen, *ids, *words, *crowded, *module;
} zoo;

/* Creates it or attaches. With members it is synchronous. A large one has several blocks, and a
 * table that evicts. */
zoo open_zoo(gw_scope *scope, gw_value *members, bool is_large);
/* The steps from `first` up to `end`, on data that follows from each step's number and the rank. */
void train_zoo(gw_scope *scope, const zoo *self, int64_t first, int64_t end, int64_t rank);
/* All its weights, and more that depends on its hidden state, as a vector. It is kept. */
gw_value *measure_zoo(gw_scope *scope, const zoo *self);
