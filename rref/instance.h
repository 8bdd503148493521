/* The program's objects. One is a value that only its slot ever holds, and that cannot be sent. */
#pragma once

#include "rref/reference.h"

bool gw_instances_attach(gw_node *node, gw_error *error);

bool gw_is_instance(const gw_value *value);
