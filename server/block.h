/* The parts that are one dense tensor. The scope owns what these give. */
#pragma once

#include "server/part.h"

gw_part *gw_block_create(gw_scope *scope, gw_terms *terms, size_t number, const gw_tensor *init,
                         gw_quota *quota);

/* One of no parameter, whose weights are the leaf behind a reference that this node owns. */
gw_part *gw_block_adopt(gw_scope *scope, gw_value *reference);
