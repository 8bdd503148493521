/* Which servers get a new parameter or module. */
#pragma once

#include "base/value.h"

typedef struct gw_node_ids {
    size_t count;
    uint32_t *items;
} gw_node_ids;

/* The one that is wanted, or if that is NULL all live servers, from one that the name picks. */
gw_node_ids gw_choose_servers(gw_scope *scope, const char *name, const char *wanted);

/* The same for a parameter, which in a job with replicas goes to tablets. */
gw_node_ids gw_choose_keepers(gw_scope *scope, const char *name, const char *wanted);

/* The store has [server, whether it was restored] under this and each module's name. */
#define GW_MODULE_RECORDS "module/"
uint32_t gw_module_server_in(gw_scope *scope, gw_value *record);

typedef enum gw_placing { GW_FINDING, GW_CREATING, GW_RESTORING } gw_placing;

/* The store settles it, so that nodes agree even when they know of different servers. If no server
 * has the module, finding it gives 0, with no error. */
uint32_t gw_place_module(gw_scope *scope, const char *name, const char *wanted, gw_placing placing);
