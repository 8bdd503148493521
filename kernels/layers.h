/* What the layers share with their derivatives. */
#pragma once

#include "kernels/ops.h"

#include <math.h>

enum { GW_USUAL_IGNORED_LABEL = -100 };

/* As a vector, and as a matrix with the same last dimension. */
gw_value *gw_as_vector(gw_scope *scope, gw_value *x);
gw_value *gw_as_rows(gw_scope *scope, gw_value *x);

/* With its last two dimensions swapped. */
gw_value *gw_flipped(gw_scope *scope, gw_value *matrices);

/* Whether rows of so many elements, that far apart, lie one after another without overlapping. */
static inline bool gw_lie_in_rows(int64_t rows, int64_t stride, int64_t columns, int64_t step)
{
    return (columns <= 1 || step == 1) && (rows <= 1 || stride >= columns);
}

/* What attention's mask, which may be of booleans, adds to the scores. */
gw_value *gw_additive_mask(gw_scope *scope, gw_value *mask);

/* For an argument that may be nil. */
gw_value *gw_or_int(gw_scope *scope, gw_value *given, int64_t otherwise);

/* What each bag's sum is divided by for its mean, as a column. */
gw_value *gw_bag_sizes(gw_scope *scope, gw_value *indices, gw_value *bags, int64_t bag_count,
                       gw_value *padding);

static inline double gw_usual_attention_scale(int64_t width)
{
    return width ? 1 / sqrt((double)width) : 1;
}
