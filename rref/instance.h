/* The program's objects. One is a value that only its slot ever holds, and that cannot be sent. */
#pragma once

#include "rref/reference.h"

#include <gradwire/object.h>

bool gw_instances_attach(gw_node *node, gw_error *error);

bool gw_is_instance(const gw_value *value);

/* The state of an object of this node's with those methods, for as long as the reference is held.
 * For any other reference it fails the scope. */
void *gw_instance_state(gw_scope *scope, gw_value *reference, const gw_method *methods);
