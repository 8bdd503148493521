/* Setting weights outright, as an import and a restore do. */
#pragma once

#include "train/pieces.h"
#include "train/terms.h"

/* To a contiguous tensor of its layout. */
void gw_assign_dense(gw_scope *scope, const gw_terms *terms, gw_value *weights);

typedef struct gw_assigned_rows {
    gw_value *columns[GW_COLUMNS]; /* NULL for those that it lacks */
    bool are_candidates;
    bool is_one_shard;
} gw_assigned_rows;

void gw_assign_rows(gw_scope *parent, const gw_terms *terms, const gw_assigned_rows *rows);
