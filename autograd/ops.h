/* Ops across nodes: each is offered as a function, which is how one on a reference runs. */
#pragma once

#include "kernels/op_table.h"
#include "rref/reference.h"

bool gw_ops_attach(gw_node *node, gw_error *error);

/* For the first reference among the arguments. */
gw_value *gw_apply_to_reference(gw_scope *scope, gw_reference *first, gw_op op, gw_args args);

/* gw_size of the tensor behind a reference. */
int64_t gw_size_on_owner(gw_scope *scope, gw_value *reference, int dim);
