/* Running an op for a program: the result gets its place on the tape, and its tangent. */
#pragma once

#include "autograd/derivatives.h"

/* In a public function, the place in the program that called it. */
#define GW_CALLER __builtin_return_address(0)

/* `caller` may be NULL. With a reference among the arguments, the op runs on its owner. */
gw_value *gw_apply_op(gw_scope *scope, gw_op op, gw_args args, const void *caller);
#define GW_APPLY(op, ...) gw_apply_op(scope, GW_OP_##op, GW_ARGS(__VA_ARGS__), GW_CALLER)

/* A dense tensor on that device, which is x itself if it is there or is meta. */
gw_value *gw_apply_move(gw_scope *scope, gw_value *x, gw_device device, const void *caller);

/* A change in place gives a root a new history, which the views made before it do not know. This
 * gives such a view again, from the root as it is now. Any other value is returned as it is. */
gw_value *gw_up_to_date(gw_scope *scope, gw_value *value);
gw_args gw_all_up_to_date(gw_scope *scope, gw_args values);
