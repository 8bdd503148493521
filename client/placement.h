/* Which servers get a new parameter or module. */
#pragma once

#include "base/scope.h"

typedef struct gw_node_ids {
    size_t count;
    uint32_t *items;
} gw_node_ids;

/* The one that is wanted, or if that is NULL all live servers, from one that the name picks. */
gw_node_ids gw_choose_servers(gw_scope *scope, const char *name, const char *wanted);

/* The store settles it, so that nodes agree even when they know of different servers. If no server
 * has the module, it gets one only if `may_create`. Otherwise this gives 0, with no error. */
uint32_t gw_place_module(gw_scope *scope, const char *name, const char *wanted, bool may_create);
