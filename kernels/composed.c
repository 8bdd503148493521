/* The COMPOSED rows of the op table that ops.h and views.h offer. */
#include "kernels/device.h"
#include "kernels/ops.h"

#include <inttypes.h>
#include <math.h>

gw_value *gw_compose_clamp(gw_scope *scope, const gw_operands *in)
{
    gw_value *x = in->value[0];
    x = in->value[1] ? GW_RUN(at_least, x, in->value[1]) : x;
    return in->value[2] ? GW_RUN(at_most, x, in->value[2]) : x;
}

gw_value *gw_compose_cast(gw_scope *scope, const gw_operands *in)
{
    if (in->integer[1] < 0 || in->integer[1] >= GW_DTYPE_COUNT)
        return gw_fail(scope, GW_ERR_INVALID, "%" PRId64 " is not a tensor type", in->integer[1]);
    return (gw_value *)gw_converted(scope, in->tensor[0], (gw_dtype)in->integer[1]);
}

gw_value *gw_compose_move(gw_scope *scope, const gw_operands *in)
{
    return (gw_value *)gw_moved(scope, in->tensor[0], (gw_device)in->integer[1]);
}

gw_value *gw_compose_clone(gw_scope *scope, const gw_operands *in)
{
    (void)scope;
    return in->value[0]; /* every composition's result is given as a snapshot */
}

gw_value *gw_compose_mean(gw_scope *scope, const gw_operands *in)
{
    const gw_tensor *x = in->tensor[0];
    gw_value *sum = GW_RUN(sum, in->value[0], in->value[1], in->value[2]);
    size_t count = sum && in->value[1] ? gw_view_around(&x->layout, in->integer[1]).size : x->count;
    return GW_RUN(div, sum, GW_INT_ARG(count));
}

/* `dim` and `keep` are the operands from that position. */
static gw_value *largest(gw_scope *scope, gw_value *x, const gw_operands *in, size_t position)
{
    const gw_tensor *whole = gw_as_tensor(scope, x);
    gw_value *dim = in->value[position];
    bool keeps = in->integer[position + 1];
    if (!whole)
        return NULL;
    if (!dim && !whole->count)
        return gw_fail(scope, GW_ERR_INVALID, "%s is empty", GW_SHOW(&whole->layout));
    gw_value *along = dim ? dim : GW_INT_ARG(0);
    x = dim ? x : GW_RUN(reshape, x, GW_SHAPE_ARG(-1));
    gw_value *kept = GW_RUN(gather, x, along, GW_RUN(unsqueeze, GW_RUN(argmax, x, along), along));
    if (!keeps)
        return GW_RUN(squeeze, kept, along);
    for (size_t rank = 1; !dim && rank < whole->layout.rank; rank++)
        kept = GW_RUN(unsqueeze, kept, along);
    return whole->layout.rank ? kept : GW_RUN(squeeze, kept, along);
}

gw_value *gw_compose_max(gw_scope *scope, const gw_operands *in)
{
    return largest(scope, in->value[0], in, 1);
}

gw_value *gw_compose_norm(gw_scope *scope, const gw_operands *in)
{
    gw_value *x = in->value[0];
    double p = in->real[1];
    if (!(p > 0))
        return gw_fail(scope, GW_ERR_INVALID, "p must be above 0, not %g", p);
    if (p == INFINITY)
        return largest(scope, GW_RUN(abs, x), in, 2);
    gw_value *powers = p == 2 ? GW_RUN(mul, x, x) : GW_RUN(abs, x);
    powers = p == 1 || p == 2 ? powers : GW_RUN(pow, powers, in->value[1]);
    gw_value *sum = GW_RUN(sum, powers, in->value[2], in->value[3]);
    return p == 2 ? GW_RUN(sqrt, sum) : GW_RUN(pow, sum, gw_float(scope, 1 / p));
}

gw_value *gw_compose_sort(gw_scope *scope, const gw_operands *in)
{
    gw_value *order = GW_RUN(argsort, in->value[0], in->value[1], in->value[2]);
    return GW_RUN(gather, in->value[0], in->value[1], order);
}

static gw_value *join(gw_scope *scope, const gw_operands *in, gw_args parts)
{
    gw_layout whole = ((const gw_tensor *)parts.items[0])->layout;
    size_t axis;
    if (!gw_layout_axis(scope, &whole, in->integer[0], &axis))
        return NULL;
    int64_t total = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const gw_layout *part = &((const gw_tensor *)parts.items[i])->layout;
        whole.dims[axis] = part->dims[axis];
        if (!gw_layout_equal(&whole, part))
            return gw_fail(scope, GW_ERR_INVALID, "%s and %s cannot be joined along dimension %zu",
                           GW_SHOW(gw_operand(in, 1)), GW_SHOW(part), axis);
        total += total <= GW_MAX_TENSOR_BYTES ? part->dims[axis] : 0; /* or it is refused below */
    }
    whole.dims[axis] = total;
    whole.device = in->device;
    gw_tensor *out = gw_tensor_create(scope, &whole);
    gw_tensor *window = out ? gw_tensor_alias(scope, out) : NULL;
    for (size_t i = 0, done = 0; window && i < parts.count; i++) {
        window->layout.dims[axis] = ((const gw_tensor *)parts.items[i])->layout.dims[axis];
        window->offset = (int64_t)done * window->strides[axis];
        done += (size_t)window->layout.dims[axis];
        gw_tensor_recount(scope, window);
        gw_copy_into(scope, window, parts.items[i]);
    }
    return (gw_value *)out;
}

gw_value *gw_compose_cat(gw_scope *scope, const gw_operands *in)
{
    return join(scope, in, in->repeated);
}

gw_value *gw_compose_stack(gw_scope *scope, const gw_operands *in)
{
    gw_row parts = {.scope = scope};
    for (size_t i = 0; i < in->repeated.count && gw_ok(scope); i++) {
        const gw_layout *part = &((const gw_tensor *)in->repeated.items[i])->layout;
        if (!gw_layout_equal(part, gw_operand(in, 1)))
            gw_layouts_clash(scope, gw_operand(in, 1), part, "differ");
        gw_row_add(&parts, GW_RUN(unsqueeze, in->repeated.items[i], in->value[0]));
    }
    return gw_ok(scope) && parts.count ? join(scope, in, gw_row_args(&parts)) : NULL;
}

/* Undoes broadcasting: each element gets the sum over its copies. */
gw_value *gw_compose_sum_to(gw_scope *scope, const gw_operands *in)
{
    const gw_layout *from = gw_operand(in, 0);
    const gw_layout *to = &in->lists[0];
    if (!gw_broadcasts_to(to, from))
        return gw_fail(scope, GW_ERR_INVALID, "%s does not broadcast to %s",
                       GW_SHOW_SHAPE(gw_layout_shape(to)), GW_SHOW(from));
    size_t added = from->rank - to->rank;
    gw_value *x = in->value[0];
    int64_t outer = 1;
    int64_t copies = 1; /* neighbouring dimensions are summed at once */
    for (size_t i = 0; i <= from->rank; i++) {
        if (i < from->rank && (i < added || to->dims[i - added] == 1)) {
            copies *= from->dims[i];
            continue;
        }
        int64_t inner = 1;
        for (size_t k = i; k < from->rank; k++)
            inner *= from->dims[k];
        if (copies != 1)
            x = GW_RUN(sum, GW_RUN(reshape, x, GW_SHAPE_ARG(outer, copies, inner)), GW_INT_ARG(1));
        outer *= i < from->rank ? from->dims[i] : 1;
        copies = 1;
    }
    return GW_RUN(reshape, x, in->value[1]);
}

/* (whole, part, shape, strides, offset): the whole, with the part in the place of that view. */
gw_value *gw_compose_overwrite(gw_scope *scope, const gw_operands *in)
{
    gw_value *whole = GW_RUN(copy, in->value[0]);
    gw_value *place = GW_RUN(as_strided, whole, in->value[2], in->value[3], in->value[4]);
    if (place)
        gw_op_run_in_place(scope, GW_OP_copy, (gw_tensor *)place, in->value[1], "overwrite");
    return whole;
}
