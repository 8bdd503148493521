/* The shape rules of the table's KERNEL rows: what an op gives, or why it cannot take these. */
#include "kernels/ops.h"

#include <math.h>

static bool same_shape(gw_scope *scope, const gw_layout *a, const gw_layout *b)
{
    return gw_same_shape(a, b) || gw_layouts_clash(scope, a, b, "differ in shape");
}

static bool is_vector_of(const gw_tensor *tensor, int64_t size)
{
    return tensor->layout.rank == 1 && tensor->layout.dims[0] == size;
}

static void set_shape(gw_layout *out, const gw_layout *shape)
{
    out->rank = shape->rank;
    memcpy(out->dims, shape->dims, sizeof out->dims);
}

static gw_dtype summed(gw_dtype dtype)
{
    return gw_dtype_is_float(dtype) ? dtype : GW_I64;
}

bool gw_shape_rule_sum(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    size_t axis = 0;
    if (in->value[1] && !gw_layout_axis(scope, out, in->integer[1], &axis))
        return false;
    for (size_t i = out->rank; i-- > 0;) {
        if (in->value[1] && i != axis)
            continue;
        out->dims[i] = 1;
        if (!in->integer[2])
            gw_layout_drop(out, i);
    }
    out->dtype = summed(out->dtype);
    return true;
}

bool gw_shape_rule_argmax(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    size_t axis;
    if (!gw_layout_axis(scope, out, in->integer[1], &axis))
        return false;
    if (out->dims[axis] == 0)
        return gw_fail(scope, GW_ERR_INVALID, "dimension %zu of %s is empty", axis, GW_SHOW(out));
    out->dtype = GW_I64;
    gw_layout_drop(out, axis);
    return true;
}

bool gw_shape_rule_cumsum(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    size_t axis;
    out->dtype = summed(out->dtype);
    return gw_layout_axis(scope, gw_operand(in, 0), in->integer[1], &axis);
}

bool gw_shape_rule_argsort(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    out->dtype = GW_I64;
    return gw_shape_rule_cumsum(scope, in, out);
}

/* The four indexing ops take (tensor, dim, indices). These two give the shape of the part that the
 * indices pick from `whole`. */
typedef bool part_rule(gw_scope *scope, const gw_layout *whole, const gw_operands *in,
                       gw_layout *part);

static bool gathered(gw_scope *scope, const gw_layout *whole, const gw_operands *in,
                     gw_layout *part)
{
    const gw_layout *indices = gw_operand(in, 2);
    size_t axis;
    bool fits = gw_layout_axis(scope, whole, in->integer[1], &axis) && indices->rank == whole->rank;
    for (size_t i = 0; fits && i < whole->rank; i++)
        fits = i == axis || indices->dims[i] <= whole->dims[i];
    set_shape(part, indices);
    return fits || gw_layouts_clash(scope, whole, indices,
                                    "do not fit: the indices need its rank, and no larger sizes in "
                                    "the other dimensions");
}

static bool selected(gw_scope *scope, const gw_layout *whole, const gw_operands *in,
                     gw_layout *part)
{
    const gw_layout *indices = gw_operand(in, 2);
    size_t axis;
    if (indices->rank != 1)
        return gw_fail(scope, GW_ERR_INVALID, "needs a vector of indices, got %s",
                       GW_SHOW(indices));
    if (!gw_layout_axis(scope, whole, in->integer[1], &axis))
        return false;
    set_shape(part, whole);
    part->dims[axis] = indices->dims[0];
    return true;
}

/* A part goes back into the whole, whose shape is the last operand. */
static bool whole_of(gw_scope *scope, part_rule *take, const gw_operands *in, gw_layout *out)
{
    gw_layout part = *out;
    set_shape(out, &in->lists[0]);
    return take(scope, out, in, &part) && same_shape(scope, &part, gw_operand(in, 0));
}

bool gw_shape_rule_gather(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return gathered(scope, gw_operand(in, 0), in, out);
}

bool gw_shape_rule_scatter_add(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return whole_of(scope, gathered, in, out);
}

bool gw_shape_rule_index_select(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return selected(scope, gw_operand(in, 0), in, out);
}

bool gw_shape_rule_index_add(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return whole_of(scope, selected, in, out);
}

static gw_layout batch_of(const gw_layout *matrices)
{
    gw_layout batch = *matrices;
    batch.rank = batch.rank > 2 ? batch.rank - 2 : 0;
    return batch;
}

static int64_t height_of(const gw_layout *matrices)
{
    return matrices->dims[batch_of(matrices).rank];
}

bool gw_shape_rule_matmul(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    const gw_layout *a = gw_operand(in, 0);
    const gw_layout *b = gw_operand(in, 1);
    gw_layout other = batch_of(b);
    *out = batch_of(out);
    if (!a->rank || !b->rank || gw_last_size(a) != height_of(b) ||
        !gw_layout_broadcast(out, &other))
        return gw_layouts_clash(scope, a, b, "are not [..., m, k] and [..., k, n]");
    if (a->rank > 1)
        out->dims[out->rank++] = height_of(a);
    if (b->rank > 1)
        out->dims[out->rank++] = gw_last_size(b);
    return true;
}

bool gw_shape_rule_linear(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    const gw_layout *weight = gw_operand(in, 1);
    if (!out->rank || weight->rank != 2 || gw_last_size(out) != weight->dims[1])
        return gw_layouts_clash(scope, out, weight,
                                "are not an input [..., in] and a weight [out, in]");
    if (in->tensor[2] && !is_vector_of(in->tensor[2], weight->dims[0]))
        return gw_layouts_clash(scope, weight, gw_operand(in, 2),
                                "are not a weight [out, in] and a bias [out]");
    out->dims[out->rank - 1] = weight->dims[0];
    return true;
}

bool gw_shape_rule_rows(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    size_t axis;
    (void)in;
    return gw_layout_axis(scope, out, -1, &axis);
}

bool gw_shape_rule_row_pairs(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return gw_shape_rule_rows(scope, in, out) && same_shape(scope, out, gw_operand(in, 1));
}

static bool fits_rows(gw_scope *scope, const gw_operands *in, size_t position)
{
    const gw_layout *x = gw_operand(in, 0);
    return !in->tensor[position] || is_vector_of(in->tensor[position], gw_last_size(x)) ||
           gw_layouts_clash(scope, x, gw_operand(in, position),
                            "are not an input [..., width] and a weight or bias [width]");
}

bool gw_shape_rule_layer_norm(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    if (!(in->real[3] >= 0 && isfinite(in->real[3])))
        return gw_fail(scope, GW_ERR_INVALID, "epsilon cannot be %g", in->real[3]);
    return gw_shape_rule_rows(scope, in, out) && fits_rows(scope, in, 1) && fits_rows(scope, in, 2);
}

bool gw_shape_rule_layer_norm_backward(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return gw_shape_rule_rows(scope, in, out) && fits_rows(scope, in, 1) &&
           same_shape(scope, out, gw_operand(in, 2));
}

bool gw_shape_rule_dropout(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    (void)out;
    return (in->real[1] >= 0 && in->real[1] <= 1) ||
           gw_fail(scope, GW_ERR_INVALID, "a probability is from 0 to 1, not %g", in->real[1]);
}

bool gw_shape_rule_row_losses(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    const gw_layout *logits = gw_operand(in, 0);
    out->rank = 1;
    return (logits->rank == 2 && is_vector_of(in->tensor[1], logits->dims[0])) ||
           gw_layouts_clash(scope, logits, gw_operand(in, 1),
                            "are not logits [batch, classes] and labels [batch]");
}

bool gw_shape_rule_row_losses_backward(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    gw_layout losses = *out;
    return gw_shape_rule_row_losses(scope, in, &losses) &&
           same_shape(scope, &losses, gw_operand(in, 3));
}

static bool fits_scores(gw_scope *scope, const gw_layout *mask, const gw_layout *scores)
{
    if (mask->dtype != GW_BOOLEAN && mask->dtype != scores->dtype)
        return gw_fail(scope, GW_ERR_INVALID, "the mask must be bool or %s, not %s",
                       gw_dtype_name(scores->dtype), GW_SHOW(mask));
    return gw_broadcasts_to(mask, scores) ||
           gw_fail(scope, GW_ERR_INVALID, "the mask, %s, does not broadcast to the scores, %s",
                   GW_SHOW(mask), GW_SHOW(scores));
}

bool gw_shape_rule_attention_weights(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    const gw_layout *queries = gw_operand(in, 0);
    const gw_layout *keys = gw_operand(in, 1);
    const gw_layout *values = gw_operand(in, 2);
    size_t rank = queries->rank;
    bool fits = rank >= 2 && keys->rank == rank && values->rank == rank;
    for (size_t i = 0; fits && i < rank; i++)
        fits = (i == rank - 2 || queries->dims[i] == keys->dims[i]) &&
               (i == rank - 1 || values->dims[i] == keys->dims[i]);
    if (!fits)
        return gw_fail(scope, GW_ERR_INVALID,
                       "%s, %s and %s are not [..., queries, width], [..., keys, width] and "
                       "[..., keys, out]",
                       GW_SHOW(queries), GW_SHOW(keys), GW_SHOW(values));
    if (!isfinite(in->real[4]))
        return gw_fail(scope, GW_ERR_INVALID, "the scale cannot be %g", in->real[4]);
    out->dims[rank - 1] = height_of(keys);
    return !in->tensor[3] || fits_scores(scope, gw_operand(in, 3), out);
}

bool gw_shape_rule_attention(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    if (!gw_shape_rule_attention_weights(scope, in, out))
        return false;
    out->dims[out->rank - 1] = gw_last_size(gw_operand(in, 2));
    return true;
}

/* The three gradients, one after another in one vector. */
bool gw_shape_rule_attention_backward(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    if (!gw_shape_rule_attention(scope, in, out) || !same_shape(scope, out, gw_operand(in, 6)))
        return false;
    out->rank = 1;
    out->dims[0] = (int64_t)(in->tensor[0]->count + in->tensor[1]->count + in->tensor[2]->count);
    return true;
}

/* (indices, offsets): the bag that each index is in. */
bool gw_shape_rule_bag_numbers(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    if (!in->tensor[1])
        return out->rank == 2 ||
               gw_fail(scope, GW_ERR_INVALID, "without offsets the indices are a matrix, not %s",
                       GW_SHOW(out));
    return (out->rank == 1 && gw_operand(in, 1)->rank == 1) ||
           gw_layouts_clash(scope, out, gw_operand(in, 1),
                            "are not vectors of indices and offsets");
}

/* (table, indices, their bags, the number of bags, their weights, the padding index) */
bool gw_shape_rule_bag_sums(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    const gw_layout *indices = gw_operand(in, 1);
    if (out->rank != 2)
        return gw_fail(scope, GW_ERR_INVALID, "a table is a matrix, not %s", GW_SHOW(out));
    out->dims[0] = in->integer[3];
    return same_shape(scope, indices, gw_operand(in, 2)) &&
           (!in->tensor[4] || same_shape(scope, indices, gw_operand(in, 4)));
}
