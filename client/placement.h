/* Which server has a named thing. The store settles it, so that nodes agree even when they know of
 * different servers. */
#pragma once

#include "base/scope.h"

/* `kind` is "parameter" or "module", and `wanted` may be NULL. If no server has the name, it gets
 * one only if `may_create`. Otherwise this gives 0, with no error. */
uint32_t gw_place_named(gw_scope *scope, const char *kind, const char *name, const char *wanted,
                        bool may_create);
