/* Each op's derivative, in terms of other ops. It stands beside the op's public function. */
#pragma once

#include "kernels/layers.h"

/* One use of an op. Going backward, a tensor that the derivative does not list as read is only an
 * outline. */
typedef struct gw_application {
    gw_op op;
    gw_args args;
    gw_value *result;

    /* For a rule to carry from one argument to the next. They start as zeros. */
    gw_value *carried;
    size_t counted;
    int64_t position;
} gw_application;

/* Backward, it takes the result's gradient and gives that of argument `which`, which may still be
 * broadcast and promoted. Forward, it takes that argument's tangent and gives its share of the
 * result's. */
typedef gw_value *gw_rule(gw_scope *scope, gw_application *at, size_t which, gw_value *change);
#define GW_RULE(name)                                                                              \
    static gw_value *name(__attribute__((unused)) gw_scope *scope,                                 \
                          __attribute__((unused)) gw_application *at,                              \
                          __attribute__((unused)) size_t which, gw_value *change)

typedef struct gw_derivative {
    gw_rule *backward;
    gw_rule *forward; /* NULL for an op that is linear in all its floating-point tensors at once */
    /* For each argument, with commas between, the tensors whose elements its gradient reads: their
     * positions, and r for the result. The last group holds for any later arguments. */
    const char *reads;
    bool is_part; /* a view that repeats nothing, whose gradient is added straight into its place */
} gw_derivative;

#define GW_DERIVATIVE(op, backward, forward, reads)                                                \
    const gw_derivative gw_derivative_##op = {backward, forward, reads, false}
/* Where the Jacobian is symmetric, as an elementwise op's is, one rule goes both ways. */
#define GW_SYMMETRIC(op, rule, reads) GW_DERIVATIVE(op, rule, rule, reads)
#define GW_LINEAR(op, backward, reads) GW_DERIVATIVE(op, backward, NULL, reads)
#define GW_PART(op) const gw_derivative gw_derivative_##op = {NULL, NULL, "", true}
#define GW_NO_DERIVATIVE(op) GW_DERIVATIVE(op, NULL, NULL, NULL)

#define GW_DECLARE_DERIVATIVE(name, ...) extern const gw_derivative gw_derivative_##name;
GW_PUBLIC_OPS(GW_DECLARE_DERIVATIVE, GW_DECLARE_DERIVATIVE, GW_DECLARE_DERIVATIVE,
              GW_DECLARE_DERIVATIVE)
extern const gw_derivative gw_derivative_overwrite, gw_derivative_move;

/* NULL for an op that has none. */
const gw_derivative *gw_derivative_of(gw_op op);

/* For the rules. An argument that is nil or was left out is NULL. */
static inline gw_value *gw_argument(const gw_application *at, size_t position)
{
    return position < at->args.count && at->args.items[position]->kind != GW_NIL
               ? at->args.items[position]
               : NULL;
}
#define ARG(position) gw_argument(at, position)
#define LAYOUT(value) (&((const gw_tensor *)(value))->layout)

/* The op again, with one argument replaced. */
gw_value *gw_run_with(gw_scope *scope, const gw_application *at, size_t which, gw_value *other);

/* The forward rule of an op that gives one number for each lane, from its backward rule. `dim` and
 * `keep` are as gw_sum_along's, or NULL. */
gw_value *gw_tangent_of_reduction(gw_scope *scope, gw_application *at, size_t which,
                                  gw_value *tangent, gw_value *dim, gw_value *keep);
