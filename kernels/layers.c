/* The COMPOSED rows of the op table that nn.h offers. */
#include "kernels/layers.h"

#include <gradwire/nn.h>
#include <inttypes.h>

static gw_value *softmax(gw_scope *scope, const gw_operands *in, bool as_logarithm)
{
    gw_value *last = GW_INT_ARG(-1);
    gw_value *rows = GW_RUN(transpose, in->value[0], in->value[1], last);
    rows = GW_RUN(softmax_rows, rows, gw_bool(scope, as_logarithm));
    return GW_RUN(transpose, rows, in->value[1], last);
}

gw_value *gw_compose_softmax(gw_scope *scope, const gw_operands *in)
{
    return softmax(scope, in, false);
}

gw_value *gw_compose_log_softmax(gw_scope *scope, const gw_operands *in)
{
    return softmax(scope, in, true);
}

gw_value *gw_as_vector(gw_scope *scope, gw_value *x)
{
    return GW_RUN(reshape, x, GW_SHAPE_ARG(-1));
}

gw_value *gw_as_rows(gw_scope *scope, gw_value *x)
{
    const gw_tensor *tensor = gw_as_tensor(scope, x);
    if (!tensor || tensor->layout.rank == 2)
        return x;
    gw_axis_view around = gw_view_around(&tensor->layout, -1);
    return GW_RUN(reshape, x, GW_SHAPE_ARG((int64_t)around.outer, (int64_t)around.size));
}

gw_value *gw_flipped(gw_scope *scope, gw_value *matrices)
{
    return GW_RUN(transpose, matrices, GW_INT_ARG(-1), GW_INT_ARG(-2));
}

gw_value *gw_additive_mask(gw_scope *scope, gw_value *mask)
{
    if (gw_dtype_is_float(gw_dtype_of(scope, mask)))
        return mask;
    return GW_RUN(where, GW_RUN(ne, mask, GW_INT_ARG(0)), gw_float(scope, 0),
                  gw_float(scope, -INFINITY));
}

static bool check_table(gw_scope *scope, const gw_operands *in, size_t padding_position)
{
    const gw_layout *table = gw_operand(in, 0);
    int64_t padding = in->integer[padding_position];
    if (table->rank != 2)
        return gw_fail(scope, GW_ERR_INVALID, "a table is a matrix, not %s", GW_SHOW(table));
    if (in->value[padding_position] && (padding < -1 || padding >= table->dims[0]))
        return gw_fail(scope, GW_ERR_INVALID, "%s has no row %" PRId64 " for padding",
                       GW_SHOW(table), padding);
    return true;
}

/* (table, indices, padding index, whether the gradient is sparse) */
gw_value *gw_compose_embedding(gw_scope *scope, const gw_operands *in)
{
    const gw_layout *indices = gw_operand(in, 1);
    int64_t dims[GW_MAX_RANK + 1];
    if (!check_table(scope, in, 2))
        return NULL;
    memcpy(dims, indices->dims, sizeof indices->dims);
    dims[indices->rank] = gw_operand(in, 0)->dims[1];
    gw_value *shape = gw_shape_to_list(scope, (gw_shape){indices->rank + 1, dims});
    return GW_RUN(
        reshape,
        GW_RUN(index_select, in->value[0], GW_INT_ARG(0), gw_as_vector(scope, in->value[1])),
        shape);
}

gw_value *gw_bag_sizes(gw_scope *scope, gw_value *indices, gw_value *bags, int64_t bag_count,
                       gw_value *padding)
{
    gw_value *counted = GW_RUN(cast, GW_RUN(ne, indices, padding), GW_INT_ARG(GW_I64));
    gw_value *sizes = GW_RUN(index_add, gw_as_vector(scope, counted), GW_INT_ARG(0),
                             gw_as_vector(scope, bags), GW_SHAPE_ARG(bag_count));
    return GW_RUN(unsqueeze, GW_RUN(at_least, sizes, GW_INT_ARG(1)), GW_INT_ARG(1));
}

gw_value *gw_or_int(gw_scope *scope, gw_value *given, int64_t otherwise)
{
    return gw_kind_of(given) == GW_NIL ? gw_int(scope, otherwise) : given;
}

/* (table, indices, offsets, weights, pooling, padding index, whether the gradient is sparse) */
gw_value *gw_compose_embedding_bag(gw_scope *scope, const gw_operands *in)
{
    gw_value *indices = in->value[1];
    gw_value *padding = gw_or_int(scope, in->value[5], -1);
    int64_t pooling = in->integer[4];
    if (pooling != GW_SUM && (pooling != GW_MEAN || in->value[3]))
        return gw_fail(scope, GW_ERR_INVALID,
                       "the pooling must be GW_SUM, or GW_MEAN without weights, not %" PRId64,
                       pooling);
    gw_value *bags = check_table(scope, in, 5) ? GW_RUN(bag_numbers, indices, in->value[2]) : NULL;
    int64_t count = gw_size(scope, in->value[2] ? in->value[2] : indices, 0);
    gw_value *sums =
        GW_RUN(bag_sums, in->value[0], indices, bags, GW_INT_ARG(count), in->value[3], padding);
    return pooling == GW_SUM
               ? sums
               : GW_RUN(div, sums, gw_bag_sizes(scope, indices, bags, count, padding));
}

/* The reduction is the third operand. `count` is what the mean divides by. */
static gw_value *reduce(gw_scope *scope, const gw_operands *in, gw_value *losses, gw_value *count)
{
    switch (in->integer[2]) {
    case GW_MEAN:
        return GW_RUN(div, GW_RUN(sum, losses), count);
    case GW_SUM:
        return GW_RUN(sum, losses);
    case GW_EACH:
        return losses;
    default:
        return gw_fail(scope, GW_ERR_INVALID, "%" PRId64 " is not a reduction", in->integer[2]);
    }
}

/* (logits, labels, reduction, the label to ignore) */
gw_value *gw_compose_cross_entropy(gw_scope *scope, const gw_operands *in)
{
    gw_value *ignored = gw_or_int(scope, in->value[3], GW_USUAL_IGNORED_LABEL);
    gw_value *losses = GW_RUN(row_losses, in->value[0], in->value[1], ignored);
    return reduce(scope, in, losses, GW_RUN(sum, GW_RUN(ne, in->value[1], ignored)));
}

static bool are_paired(gw_scope *scope, const gw_operands *in)
{
    return gw_same_shape(gw_operand(in, 0), gw_operand(in, 1)) ||
           gw_layouts_clash(scope, gw_operand(in, 0), gw_operand(in, 1), "differ in shape");
}

gw_value *gw_compose_binary_cross_entropy_with_logits(gw_scope *scope, const gw_operands *in)
{
    gw_value *losses =
        are_paired(scope, in) ? GW_RUN(logit_loss, in->value[0], in->value[1]) : NULL;
    return reduce(scope, in, losses, GW_INT_ARG(in->tensor[0]->count));
}

gw_value *gw_compose_squared_error(gw_scope *scope, const gw_operands *in)
{
    gw_value *misses = are_paired(scope, in) ? GW_RUN(sub, in->value[0], in->value[1]) : NULL;
    return reduce(scope, in, GW_RUN(mul, misses, misses), GW_INT_ARG(in->tensor[0]->count));
}
