/* The public functions of the ops and the factories by name, with their arguments as values. */
#pragma once

#include <gradwire/gradwire.h>

gw_value *call_public(gw_scope *scope, const char *name, gw_args args);
