/* A handle on a parameter. It is only a name and a place, so it needs no claim. */
#pragma once

#include "rref/reference.h"

#include <gradwire/parameter.h>

typedef struct gw_parameter_handle {
    gw_reference reference;
    char name[];
} gw_parameter_handle;

extern const gw_reference_type gw_parameter_type;

bool gw_is_parameter(const gw_value *value);
gw_value *gw_parameter_handle_for(gw_scope *scope, const char *name, uint32_t server);

/* A parameter's name. Any other value is returned as it is. */
gw_value *gw_target_on_wire(gw_scope *scope, gw_value *target);

/* Takes parameters or adopted leaves, and gradients, in turn. Sends one message to each owner, and
 * waits for all. */
void gw_push_all(gw_scope *scope, gw_args targets_and_gradients);
