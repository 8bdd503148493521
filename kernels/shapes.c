#include "kernels/shapes.h"

#include <inttypes.h>

static const gw_layout *operand(const gw_operands *in, size_t position)
{
    return &in->tensor[position]->layout;
}

static bool mismatch(gw_scope *scope, const gw_layout *a, const gw_layout *b, const char *problem)
{
    return gw_fail(scope, GW_ERR_INVALID, "%s and %s %s", GW_SHOW(a), GW_SHOW(b), problem);
}

static bool broadcast(gw_scope *scope, const gw_layout *a, const gw_layout *b, gw_layout *out)
{
    const gw_layout *shorter = a->rank < b->rank ? a : b;
    *out = shorter == a ? *b : *a;
    for (size_t i = 0; i < shorter->rank; i++) {
        int64_t *size = &out->dims[out->rank - shorter->rank + i];
        if (*size == 1)
            *size = shorter->dims[i];
        else if (shorter->dims[i] != 1 && shorter->dims[i] != *size)
            return mismatch(scope, a, b, "do not broadcast");
    }
    return true;
}

static bool expands_to(gw_scope *scope, const gw_layout *small, const gw_layout *large)
{
    gw_layout joint;
    return broadcast(scope, small, large, &joint) &&
           (gw_layout_equal(&joint, large) ||
            mismatch(scope, small, large, "do not fit: the first must broadcast to the second"));
}

bool gw_shape_rule_broadcast(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return broadcast(scope, operand(in, 0), operand(in, 1), out);
}

bool gw_shape_rule_expand(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    *out = in->shape;
    return expands_to(scope, operand(in, 0), out);
}

bool gw_shape_rule_sum_to(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    *out = in->shape;
    return expands_to(scope, out, operand(in, 0));
}

bool gw_shape_rule_unchanged(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    *out = *operand(in, 0);
    return gw_ok(scope);
}

bool gw_shape_rule_equal_pair(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    *out = *operand(in, 0);
    return gw_layout_equal(out, operand(in, 1)) || mismatch(scope, out, operand(in, 1), "differ");
}

bool gw_shape_rule_scalar(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    *out = *operand(in, 0);
    out->rank = 0;
    return gw_ok(scope);
}

static bool product(gw_scope *scope, const gw_operands *in, bool flip_a, bool flip_b,
                    const char *wanted, gw_layout *out)
{
    const gw_layout *a = operand(in, 0);
    const gw_layout *b = operand(in, 1);
    *out = *a;
    if (a->rank != 2 || b->rank != 2 || a->dims[!flip_a] != b->dims[flip_b])
        return mismatch(scope, a, b, wanted);
    out->dims[0] = a->dims[flip_a];
    out->dims[1] = b->dims[!flip_b];
    return true;
}

bool gw_shape_rule_matmul(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return product(scope, in, false, false, "are not [m, k] and [k, n]", out);
}

bool gw_shape_rule_gemm(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return product(scope, in, in->integer[2], in->integer[3], "cannot be multiplied", out);
}

bool gw_shape_rule_linear(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    if (!product(scope, in, false, true, "are not an input [batch, in] and a weight [out, in]",
                 out))
        return false;
    if (in->tensor[2] && (operand(in, 2)->rank != 1 || operand(in, 2)->dims[0] != out->dims[1]))
        return mismatch(scope, operand(in, 1), operand(in, 2),
                        "are not a weight [out, in] and a bias [out]");
    return true;
}

bool gw_shape_rule_cross_entropy(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    const gw_layout *logits = operand(in, 0);
    if (logits->rank != 2 || logits->dims[0] != operand(in, 1)->dims[0])
        return mismatch(scope, logits, operand(in, 1),
                        "are not logits [batch, classes] and labels [batch]");
    return gw_shape_rule_scalar(scope, in, out);
}

bool gw_shape_rule_cross_entropy_backward(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    if (in->tensor[2]->count != 1)
        return gw_fail(scope, GW_ERR_INVALID, "a loss's gradient is one number, not %s",
                       GW_SHOW(operand(in, 2)));
    return gw_shape_rule_cross_entropy(scope, in, out) && gw_shape_rule_unchanged(scope, in, out);
}

bool gw_shape_rule_argmax(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    size_t axis;
    *out = *operand(in, 0);
    if (!gw_layout_axis(scope, out, in->integer[1], &axis))
        return false;
    if (out->dims[axis] == 0)
        return gw_fail(scope, GW_ERR_INVALID, "dimension %zu of %s is empty", axis, GW_SHOW(out));
    out->dtype = GW_I64;
    for (out->rank--; axis < out->rank; axis++)
        out->dims[axis] = out->dims[axis + 1];
    return true;
}

bool gw_shape_rule_cast(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    *out = *operand(in, 0);
    if (in->integer[1] < 0 || in->integer[1] >= GW_DTYPE_COUNT)
        return gw_fail(scope, GW_ERR_INVALID, "%" PRId64 " is not a tensor type", in->integer[1]);
    out->dtype = (gw_dtype)in->integer[1];
    return true;
}

bool gw_shape_rule_reshape(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    *out = in->shape;
    size_t open = 0;
    while (open < out->rank && out->dims[open] != -1)
        open++;
    if (open < out->rank)
        out->dims[open] = 1;
    size_t given;
    size_t count = in->tensor[0]->count;
    if (!gw_layout_count(scope, out, &given))
        return false;
    if (open < out->rank && given && count % given == 0)
        out->dims[open] = (int64_t)(count / given);
    else if (open < out->rank || given != count)
        return mismatch(scope, operand(in, 0), &in->shape, "have different numbers of elements");
    return true;
}

int64_t gw_slice_bound(int64_t bound, int64_t size)
{
    if (bound < 0)
        return bound < -size ? 0 : bound + size;
    return bound < size ? bound : size;
}

static bool sliced(gw_scope *scope, const gw_layout *whole, const gw_operands *in, gw_layout *out)
{
    size_t axis;
    *out = *whole;
    if (!gw_layout_axis(scope, whole, in->integer[1], &axis))
        return false;
    int64_t start = gw_slice_bound(in->integer[2], whole->dims[axis]);
    int64_t stop = gw_slice_bound(in->integer[3], whole->dims[axis]);
    out->dims[axis] = stop > start ? stop - start : 0;
    return true;
}

static bool selected(gw_scope *scope, const gw_layout *whole, const gw_operands *in, gw_layout *out)
{
    size_t axis;
    *out = *whole;
    if (!gw_layout_axis(scope, whole, in->integer[1], &axis))
        return false;
    out->dims[axis] = operand(in, 2)->dims[0];
    return true;
}

typedef bool part_rule(gw_scope *, const gw_layout *whole, const gw_operands *, gw_layout *part);

/* The gradient of a part goes back into the whole, whose shape is the last operand. */
static bool whole_of(gw_scope *scope, part_rule *take, const gw_operands *in, gw_layout *out)
{
    gw_layout part;
    size_t count;
    *out = in->shape;
    return gw_layout_count(scope, out, &count) && take(scope, out, in, &part) &&
           (gw_layout_equal(&part, operand(in, 0)) ||
            mismatch(scope, &part, operand(in, 0), "differ"));
}

bool gw_shape_rule_slice(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return sliced(scope, operand(in, 0), in, out);
}

bool gw_shape_rule_slice_backward(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return whole_of(scope, sliced, in, out);
}

bool gw_shape_rule_index_select(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return selected(scope, operand(in, 0), in, out);
}

bool gw_shape_rule_index_select_backward(gw_scope *scope, const gw_operands *in, gw_layout *out)
{
    return whole_of(scope, selected, in, out);
}

gw_axis_view gw_view_around(const gw_layout *layout, int64_t dim)
{
    size_t axis = (size_t)(dim < 0 ? dim + (int64_t)layout->rank : dim);
    gw_axis_view view = {.outer = 1, .size = (size_t)layout->dims[axis], .inner = 1};
    for (size_t i = 0; i < axis; i++)
        view.outer *= (size_t)layout->dims[i];
    for (size_t i = axis + 1; i < layout->rank; i++)
        view.inner *= (size_t)layout->dims[i];
    return view;
}
