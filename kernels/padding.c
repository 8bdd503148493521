/* The COMPOSED rows of the op table for padded batches. Each takes tokens and the pad. */
#include "kernels/layers.h"

#include <gradwire/nn.h>
#include <inttypes.h>

static gw_value *find_pads(gw_scope *scope, const gw_operands *in)
{
    if (gw_dtype_category(in->dtype) != gw_dtype_category(GW_I64))
        return gw_fail(scope, GW_ERR_INVALID, "needs integers, got %s", GW_SHOW(gw_operand(in, 0)));
    return GW_RUN(eq, in->value[0], GW_INT_ARG(in->integer[1]));
}

gw_value *gw_compose_make_positions(gw_scope *scope, const gw_operands *in)
{
    gw_value *pad = GW_INT_ARG(in->integer[1]);
    gw_value *is_token = GW_RUN(ne, in->value[0], pad);
    return GW_RUN(add, GW_RUN(mul, GW_RUN(cumsum, is_token, GW_INT_ARG(-1)), is_token), pad);
}

gw_value *gw_compose_strip_pad(gw_scope *scope, const gw_operands *in)
{
    gw_value *zero = GW_INT_ARG(0);
    gw_value *is_pad = gw_as_vector(scope, find_pads(scope, in));
    int64_t kept = (int64_t)in->tensor[0]->count - gw_as_int(scope, GW_RUN(sum, is_pad));
    gw_value *places = GW_RUN(slice, GW_RUN(argsort, is_pad, zero), zero, zero, GW_INT_ARG(kept));
    return GW_RUN(index_select, gw_as_vector(scope, in->value[0]), zero, places);
}

gw_value *gw_compose_convert_padding_direction(gw_scope *scope, const gw_operands *in)
{
    const gw_layout *batch = gw_operand(in, 0);
    bool to_left = in->integer[2] == GW_RIGHT_TO_LEFT;
    if (!to_left && in->integer[2] != GW_LEFT_TO_RIGHT)
        return gw_fail(scope, GW_ERR_INVALID, "%" PRId64 " is not a direction", in->integer[2]);
    if (batch->rank != 2)
        return gw_fail(scope, GW_ERR_INVALID, "%s is not [batch, length]", GW_SHOW(batch));
    gw_value *is_pad = find_pads(scope, in);
    if (!in->tensor[0]->count)
        return in->value[0];
    gw_value *one = GW_INT_ARG(1);
    gw_value *length = GW_INT_ARG(batch->dims[1]);
    gw_value *moves = GW_RUN(max, GW_RUN(select, is_pad, one, GW_INT_ARG(to_left ? -1 : 0)));
    gw_value *pads = GW_RUN(mul, GW_RUN(sum, is_pad, one, gw_bool(scope, true)), moves);
    gw_value *places = GW_RUN(add, gw_arange(scope, GW_I64, 0, (double)batch->dims[1], 1),
                              to_left ? GW_RUN(sub, length, pads) : pads);
    places = GW_RUN(where, GW_RUN(lt, places, length), places, GW_RUN(sub, places, length));
    return GW_RUN(gather, in->value[0], one, places);
}
