/* A shard's rows as tensors, which is how they are saved and set. Each function needs its lock. */
#pragma once

#include "server/table/shard.h"

/* Packed. */
gw_value *gw_rows_keys(gw_scope *scope, const gw_rows *rows);

/* A copy of it all, as train/pieces.h has it. */
gw_value *gw_shard_capture(gw_scope *scope, const gw_shard *shard, const gw_terms *terms);
size_t gw_shard_weigh(const gw_shard *shard);

/* Checked, and with a row for each of some keys. */
typedef struct gw_given_rows {
    bool are_candidates;
    const float *values, *state; /* without state, a row keeps what it has */
    size_t state_width;
    const uint32_t *stamps; /* without them, the rows count as just used */
} gw_given_rows;

/* The supply's trouble says if it failed. */
void gw_shard_set(gw_shard *shard, gw_visitor *visitor, gw_row_key key, const gw_given_rows *given,
                  size_t position);
