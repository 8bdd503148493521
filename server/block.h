/* The parts that are one dense tensor. The scope owns what these give. */
#pragma once

#include "server/part.h"

gw_part *gw_block_create(gw_scope *scope, gw_terms *terms, size_t number, const gw_tensor *init,
                         gw_quota *quota);

/* For a new one, before it is given the optimizer with these settings, which may be nil: takes the
 * state that the map has. */
void gw_block_take_state(gw_scope *scope, gw_part *part, gw_value *settings, gw_value *past);

/* One of no parameter, whose weights are the leaf behind a reference that this node owns. */
gw_part *gw_block_adopt(gw_scope *scope, gw_value *reference);
