/* Shape rules: what an op gives for these operands, or why it cannot take them. */
#pragma once

#include "kernels/ops.h"

typedef bool gw_shape_rule(gw_scope *scope, const gw_operands *in, gw_layout *out);

#define GW_DECLARE_RULE(name, signature, rule) gw_shape_rule gw_shape_rule_##rule;
GW_OPS(GW_DECLARE_RULE)
#undef GW_DECLARE_RULE

/* A tensor seen as [outer, size, inner] around one of its dimensions. */
typedef struct gw_axis_view {
    size_t outer, size, inner;
} gw_axis_view;

/* `dim` must have passed the op's shape rule. */
gw_axis_view gw_view_around(const gw_layout *layout, int64_t dim);

/* Where a bound of a slice falls in a dimension of this size. */
int64_t gw_slice_bound(int64_t bound, int64_t size);
