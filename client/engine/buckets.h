/* Which gradients travel together, and their reduction over the ranks. */
#pragma once

#include "client/engine/engine.h"

/* The same on every rank. */
void gw_buckets_plan(gw_scope *scope, gw_engine *engine);
void gw_buckets_clear(gw_engine *engine);

/* All ranks reduce them in this order, from the last, which is how a pass tends to finish them. */
static inline gw_bucket *gw_bucket_in_turn(const gw_engine *engine, size_t turn)
{
    return &engine->buckets.items[engine->buckets.count - 1 - turn];
}

/* A turn's work, whose data is the bucket. It uses its weights' gradients up and sets its total.
 * The first also sets the engine's all_batches, and if that is 0 none does any more. A failure
 * breaks the group. */
gw_turn_work gw_bucket_reduce;

/* Those from `first_turn` on, on this thread. */
void gw_buckets_reduce(gw_scope *scope, gw_engine *engine, size_t first_turn);
