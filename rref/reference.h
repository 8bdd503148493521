/* What every value of kind GW_REFERENCE has in common. Parameters are one more type of them. */
#pragma once

#include "proto/rpc/call.h"

#include <gradwire/reference.h>

enum { GW_EXTENSION_REFERENCE = 2, GW_EXTENSION_PARAMETER = 3 };

typedef struct gw_reference {
    gw_extension extension;
    uint32_t owner;
} gw_reference;

typedef struct gw_reference_type {
    gw_extension_type wire;
    gw_future *(*fetch)(gw_scope *scope, gw_reference *reference);
} gw_reference_type;

/* A zeroed struct that starts with a gw_reference. `destroy` must release its node. */
void *gw_reference_create(gw_scope *scope, const gw_reference_type *type, uint32_t owner,
                          size_t size, void (*destroy)(void *self));

/* NULL, with an error in the scope, unless it is a reference that the scope's node holds. */
gw_reference *gw_as_reference(gw_scope *scope, gw_value *value);
