/* Running the ops of the table. Nothing here is recorded for autograd, and errors do not name the
 * op, since it may be a part of another. */
#pragma once

#include "kernels/operands.h"

const char *gw_op_name(gw_op op);
bool gw_op_is_view(gw_op op);

/* Checks the arguments, of which NULL counts as nil, and computes the result. That is a new root,
 * unless the op is a view. */
gw_value *gw_op_run(gw_scope *scope, gw_op op, gw_args args);
#define GW_RUN(op, ...) gw_op_run(scope, GW_OP_##op, GW_ARGS(__VA_ARGS__))

/* For their arguments. */
#define GW_INT_ARG(number) gw_int(scope, (int64_t)(number))
#define GW_SHAPE_ARG(...) gw_shape_to_list(scope, GW_SHAPE(__VA_ARGS__))
#define GW_SHAPE_LIKE(tensor) gw_shape_to_list(scope, gw_shape_of(scope, (gw_value *)(tensor)))

/* Writes a tensor that broadcasts to it, or a number, into a tensor that nobody else has seen.
 * Here and in the next, the two may be on any devices. */
bool gw_copy_into(gw_scope *scope, gw_tensor *to, gw_value *from);

/* x = op(x, b) for a MAP, or x = b for GW_OP_copy. `writer` is for gw_tensor_begin_write. A failure
 * leaves x as it was. */
bool gw_op_run_in_place(gw_scope *scope, gw_op op, gw_tensor *x, gw_value *b, const char *writer);
/* Only its checks of types and shapes. */
bool gw_op_fits_in_place(gw_scope *scope, gw_op op, gw_tensor *x, gw_value *b);

/* What the rows of the table name. */
typedef gw_tensor *gw_view_rule(gw_scope *scope, const gw_operands *in);
/* `out` starts as the first tensor's layout. */
typedef bool gw_shape_rule(gw_scope *scope, const gw_operands *in, gw_layout *out);
typedef gw_value *gw_composition(gw_scope *scope, const gw_operands *in);

#define GW_DECLARE_VIEW(name, signature) gw_view_rule gw_view_##name;
#define GW_DECLARE_RULE(name, signature, rule, needs) gw_shape_rule gw_shape_rule_##rule;
#define GW_DECLARE_COMPOSITION(name, signature, needs) gw_composition gw_compose_##name;
GW_OPS(GW_SKIP, GW_DECLARE_VIEW, GW_DECLARE_RULE, GW_DECLARE_COMPOSITION)
