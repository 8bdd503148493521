/* Creating a parameter, or attaching to it. */
#pragma once

#include "train/directory.h"

/* Frees its parts on those of its servers that are alive. */
void gw_drop_parts(gw_scope *scope, const gw_terms *terms);
