/* The part of a table that one server has. */
#pragma once

#include "server/part.h"

/* The scope owns it. */
gw_part *gw_table_part_create(gw_scope *scope, gw_terms *terms, size_t number, int64_t steps,
                              gw_quota *quota);

/* Those that have rows in that shard, packed. Fails the scope unless the part has the shard. */
gw_value *gw_table_keys(gw_scope *scope, gw_part *part, size_t shard);

/* Gives the part's shard with that index all that was captured of another's, and nothing else. */
void gw_table_replace_shard(gw_scope *scope, gw_part *part, int64_t index, gw_value *piece);
