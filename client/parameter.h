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
/* NULL, with an error in the scope, unless it is a parameter. */
gw_parameter_handle *gw_as_parameter(gw_scope *scope, gw_value *value);

/* Takes parameters and gradients in turn. Sends one message to each server, and waits for all. */
void gw_push_all(gw_scope *scope, gw_args parameters_and_gradients);
