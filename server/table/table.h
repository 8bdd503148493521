/* The part of a table that one server has. */
#pragma once

#include "server/part.h"

/* The scope owns it. */
gw_part *gw_table_part_create(gw_scope *scope, gw_terms *terms, size_t number, gw_quota *quota);
