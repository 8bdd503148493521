/* The ops that join, pick and look up, with their derivatives. */
#include "autograd/apply.h"
#include "base/options.h"

#include <gradwire/nn.h>
#include <gradwire/ops.h>

static gw_value *join(gw_scope *scope, gw_op op, int dim, gw_args tensors, const void *caller)
{
    gw_row args = {.scope = scope};
    gw_row_add(&args, GW_INT_ARG(dim));
    if (gw_ok(scope) && !tensors.count)
        gw_fail(scope, GW_ERR_INVALID, "%s: there are no tensors to join", gw_op_name(op));
    for (size_t i = 0; i < tensors.count && gw_ok(scope); i++)
        gw_row_add(&args, tensors.items ? tensors.items[i] : NULL);
    return gw_apply_op(scope, op, gw_row_args(&args), caller);
}

gw_value *gw_cat(gw_scope *scope, int dim, gw_args tensors)
{
    return join(scope, GW_OP_cat, dim, tensors, GW_CALLER);
}

GW_RULE(of_cat)
{
    int dim = (int)gw_as_int(scope, ARG(0));
    while (at->counted + 1 < which)
        at->position += gw_size(scope, ARG(++at->counted), dim);
    return GW_RUN(slice, change, ARG(0), GW_INT_ARG(at->position),
                  GW_INT_ARG(at->position + gw_size(scope, ARG(which), dim)));
}
GW_LINEAR(cat, of_cat, "");

gw_value *gw_stack(gw_scope *scope, int dim, gw_args tensors)
{
    return join(scope, GW_OP_stack, dim, tensors, GW_CALLER);
}

GW_RULE(of_stack)
{
    return GW_RUN(select, change, ARG(0), GW_INT_ARG(which - 1));
}
GW_LINEAR(stack, of_stack, "");

gw_value *gw_gather(gw_scope *scope, gw_value *x, int dim, gw_value *indices)
{
    return GW_APPLY(gather, x, GW_INT_ARG(dim), indices);
}

GW_RULE(of_gather)
{
    return GW_RUN(scatter_add, change, ARG(1), ARG(2), GW_SHAPE_LIKE(ARG(0)));
}
GW_LINEAR(gather, of_gather, "2");

gw_value *gw_index_select(gw_scope *scope, gw_value *x, int dim, gw_value *indices)
{
    return GW_APPLY(index_select, x, GW_INT_ARG(dim), indices);
}

GW_RULE(of_index_select)
{
    return GW_RUN(index_add, change, ARG(1), ARG(2), GW_SHAPE_LIKE(ARG(0)));
}
GW_LINEAR(index_select, of_index_select, "2");

static gw_embedding_options read_options(gw_scope *scope, const gw_embedding_options *options)
{
    gw_embedding_options given = GW_EMBEDDING_OPTIONS();
    if (gw_ok(scope))
        gw_options_read(&given, options, "GW_EMBEDDING_OPTIONS", &scope->error);
    return given;
}

/* Zeroes the rows that belong to the padding index, which is at that position. */
static gw_value *without_padding(gw_scope *scope, const gw_application *at, size_t padding,
                                 gw_value *rows)
{
    if (!ARG(padding) || gw_as_int(scope, ARG(padding)) == -1)
        return rows;
    gw_value *counts = GW_RUN(ne, gw_as_vector(scope, ARG(1)), ARG(padding));
    return GW_RUN(where, GW_RUN(unsqueeze, counts, GW_INT_ARG(1)), rows, GW_INT_ARG(0));
}

/* From a row for each index. Whether it is sparse comes after the padding index. */
static gw_value *table_gradient(gw_scope *scope, const gw_application *at, size_t padding,
                                gw_value *rows)
{
    gw_value *indices = GW_RUN(cast, gw_as_vector(scope, ARG(1)), GW_INT_ARG(GW_I64));
    rows = without_padding(scope, at, padding, rows);
    if (ARG(padding + 1) && gw_as_bool(scope, ARG(padding + 1)))
        return gw_sparse(scope, LAYOUT(ARG(0))->dims[0], indices, GW_RUN(clone, rows));
    return GW_RUN(index_add, rows, GW_INT_ARG(0), indices, GW_SHAPE_LIKE(ARG(0)));
}

gw_value *gw_embedding(gw_scope *scope, gw_value *table, gw_value *indices,
                       const gw_embedding_options *options)
{
    gw_embedding_options given = read_options(scope, options);
    return GW_APPLY(embedding, table, indices, GW_INT_ARG(given.padding_index),
                    gw_bool(scope, given.sparse_gradient));
}

GW_RULE(of_embedding)
{
    return table_gradient(scope, at, 2, gw_as_rows(scope, change));
}

GW_RULE(through_embedding)
{
    gw_value *rows = gw_as_rows(scope, gw_run_with(scope, at, which, change));
    return GW_RUN(reshape, without_padding(scope, at, 2, rows), GW_SHAPE_LIKE(at->result));
}
GW_DERIVATIVE(embedding, of_embedding, through_embedding, "1");

gw_value *gw_embedding_bag(gw_scope *scope, gw_value *table, gw_value *indices, gw_value *offsets,
                           gw_value *weights, gw_reduction pooling,
                           const gw_embedding_options *options)
{
    gw_embedding_options given = read_options(scope, options);
    return GW_APPLY(embedding_bag, table, indices, offsets, weights, GW_INT_ARG(pooling),
                    GW_INT_ARG(given.padding_index), gw_bool(scope, given.sparse_gradient));
}

GW_RULE(of_embedding_bag)
{
    enum { TABLE, INDICES, OFFSETS, WEIGHTS, POOLING, PADDING };
    gw_value *zero = GW_INT_ARG(0);
    gw_value *one = GW_INT_ARG(1);
    gw_value *bags = gw_as_vector(scope, GW_RUN(bag_numbers, ARG(INDICES), ARG(OFFSETS)));
    if (!ARG(POOLING) || gw_as_int(scope, ARG(POOLING)) == GW_MEAN)
        change = GW_RUN(div, change,
                        gw_bag_sizes(scope, ARG(INDICES), bags, LAYOUT(at->result)->dims[0],
                                     gw_or_int(scope, ARG(PADDING), -1)));
    gw_value *rows = GW_RUN(index_select, change, zero, bags);
    if (which == TABLE && ARG(WEIGHTS))
        rows = GW_RUN(mul, rows, GW_RUN(unsqueeze, gw_as_vector(scope, ARG(WEIGHTS)), one));
    if (which == TABLE)
        return table_gradient(scope, at, PADDING, rows);
    rows = GW_RUN(mul, rows,
                  GW_RUN(index_select, ARG(TABLE), zero, gw_as_vector(scope, ARG(INDICES))));
    return GW_RUN(reshape, GW_RUN(sum, without_padding(scope, at, PADDING, rows), one),
                  GW_SHAPE_LIKE(ARG(WEIGHTS)));
}

GW_RULE(through_embedding_bag)
{
    return gw_run_with(scope, at, which, change);
}
GW_DERIVATIVE(embedding_bag, of_embedding_bag, through_embedding_bag, "123,012");

gw_value *gw_make_positions(gw_scope *scope, gw_value *tokens, int64_t pad)
{
    return GW_APPLY(make_positions, tokens, GW_INT_ARG(pad));
}
GW_NO_DERIVATIVE(make_positions);

gw_value *gw_strip_pad(gw_scope *scope, gw_value *tokens, int64_t pad)
{
    return GW_APPLY(strip_pad, tokens, GW_INT_ARG(pad));
}
GW_NO_DERIVATIVE(strip_pad);

gw_value *gw_convert_padding_direction(gw_scope *scope, gw_value *tokens, int64_t pad,
                                       gw_padding_direction direction)
{
    return GW_APPLY(convert_padding_direction, tokens, GW_INT_ARG(pad), GW_INT_ARG(direction));
}
GW_NO_DERIVATIVE(convert_padding_direction);
