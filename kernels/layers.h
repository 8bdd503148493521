/* What the layers share with their derivatives. */
#pragma once

#include "kernels/ops.h"

#include <math.h>

enum { GW_USUAL_IGNORED_LABEL = -100 };

/* As a vector, and as a matrix with the same last dimension. */
gw_value *gw_as_vector(gw_scope *scope, gw_value *x);
gw_value *gw_as_rows(gw_scope *scope, gw_value *x);

/* For an argument that may be nil. */
gw_value *gw_or_int(gw_scope *scope, gw_value *given, int64_t otherwise);

/* What each bag's sum is divided by for its mean, as a column. */
gw_value *gw_bag_sizes(gw_scope *scope, gw_value *indices, gw_value *bags, int64_t bag_count,
                       gw_value *padding);

static inline double gw_usual_attention_scale(int64_t width)
{
    return width ? 1 / sqrt((double)width) : 1;
}
