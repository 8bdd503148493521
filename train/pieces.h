/* A checkpoint has a piece for each block of a dense parameter and each shard of a table. A piece
 * is a map of tensors, which a file has as "PARAMETER/NUMBER/KIND". These names are stored, and so
 * never change. */
#pragma once

#include "kernels/update.h"

#define GW_PIECE_WEIGHTS "weights"

/* A block's, by gw_state_kind. */
static const char *const gw_state_names[GW_STATE_KINDS] = {"sum", "squares", "extra"};

/* What a shard has for a set of keys, with a row for each key in the next three. Those after the
 * values may be missing. */
typedef enum gw_column {
    GW_COLUMN_KEYS,
    GW_COLUMN_VALUES,
    GW_COLUMN_STATE,
    GW_COLUMN_STAMPS,
    GW_COLUMN_CURSORS,
    GW_COLUMNS
} gw_column;

/* Of the keys that have rows, and of those that wait to be admitted. */
static const char *const gw_column_names[2][GW_COLUMNS] = {
    {"keys", GW_PIECE_WEIGHTS, "state", "stamps", "cursors"},
    {"candidate_keys", "sightings", "candidate_state", "candidate_stamps", "candidate_cursors"},
};
