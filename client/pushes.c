#include "client/pushes.h"

#include "kernels/backend.h"
#include "kernels/sparse.h"
#include "train/optimizer.h"

#include <inttypes.h>

static gw_value *prepare_dense(gw_scope *scope, const gw_terms *terms, gw_value *gradient)
{
    if (gw_part_count(terms) == 1 && !gw_has_rounds(terms))
        return gw_layout_of(scope, gradient, &(gw_layout){0}) ? gradient : NULL;
    if (gradient->kind == GW_SPARSE)
        gw_check_whole_rows(scope, terms, "a sparse gradient");
    else
        gradient = (gw_value *)gw_packed(scope, gw_as_tensor(scope, gradient));
    return gw_gradient_for_update(scope, gradient, &terms->layout);
}

static gw_value *prepare_rows(gw_scope *scope, const gw_terms *terms, gw_value *gradient,
                              gw_route *route)
{
    gw_layout layout;
    if (!gw_is_keyed(gradient))
        return gw_fail(scope, GW_ERR_INVALID, "a table's gradient has keys: see gw_keyed");
    if (gw_layout_of(scope, gradient, &layout) && !gw_layout_equal(&layout, &terms->layout))
        return gw_fail(scope, GW_ERR_INVALID,
                       "its rows are f32[%" PRId64 "], but its gradient is %s",
                       terms->layout.dims[1],
                       GW_SHOW(&((gw_tensor *)gw_sparse_values(scope, gradient))->layout));
    gw_tensor *sums = gw_route_gradient(scope, terms, gradient, route);
    sums = gw_converted(scope, gw_as_real(scope, (gw_value *)sums), (gw_dtype)terms->wire);
    sums = gw_as_readable(scope, (gw_value *)sums); /* tables are on the CPU */
    if (gw_part_count(terms) == 1 && !gw_has_rounds(terms) && terms->wire == GW_F32)
        return (gw_value *)sums;
    const gw_tensor *arriving = gw_converted(scope, sums, GW_F32);
    if (arriving && !gw_all_finite(scope, arriving))
        gw_fail(scope, GW_ERR_INVALID, "its gradient has a NaN or an infinity%s",
                terms->wire == GW_F16 ? ", or a number too large for f16" : "");
    return (gw_value *)sums;
}

gw_outgoing gw_prepare_push(gw_scope *scope, const gw_known *known, gw_value *gradient)
{
    gw_outgoing outgoing = {.known = known, .gradient = gradient};
    if (gw_ok(scope) && gradient->kind != GW_NIL)
        outgoing.gradient = gw_is_table(known->terms)
                                ? prepare_rows(scope, known->terms, gradient, &outgoing.route)
                                : prepare_dense(scope, known->terms, gradient);
    return outgoing;
}

static gw_value *part_of(gw_scope *scope, const gw_outgoing *outgoing, size_t part)
{
    const gw_terms *terms = outgoing->known->terms;
    const gw_route *route = &outgoing->route;
    gw_value *whole = outgoing->gradient;
    if (whole->kind == GW_NIL || (!gw_is_table(terms) && gw_part_count(terms) == 1))
        return whole;
    if (!gw_is_table(terms))
        return gw_block_of(scope, terms, whole, part);
    return gw_sparse_of(
        scope, GW_KEYED, gw_route_pack(scope, route, part, part + 1),
        (gw_value *)gw_route_rows(scope, route, (gw_tensor *)whole, part, part + 1));
}

gw_args gw_push_fields(gw_scope *scope, const gw_outgoing *outgoing, size_t part, int64_t round)
{
    gw_row fields = {.scope = scope};
    if (gw_ok(scope))
        gw_row_extend(&fields, GW_ARGS(outgoing->known->target, gw_int(scope, (int64_t)part),
                                       gw_int(scope, round), part_of(scope, outgoing, part)));
    return gw_row_args(&fields);
}

void gw_batch_add_push(gw_batch *batch, const gw_outgoing *outgoing, int64_t round)
{
    const gw_terms *terms = outgoing->known->terms;
    size_t count = gw_part_count(terms);
    bool is_large = count > 1 && !gw_is_table(terms) && gw_kind_of(outgoing->gradient) == GW_TENSOR;
    for (size_t part = 0; part < count && gw_ok(batch->scope); part++) {
        gw_args fields = gw_push_fields(batch->scope, outgoing, part, round);
        if (is_large)
            gw_batch_add_alone(batch, gw_server_of(terms, part), fields, NULL);
        else
            gw_batch_add(batch, gw_server_of(terms, part), fields);
    }
}
