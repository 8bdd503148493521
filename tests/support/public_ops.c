#include "tests/support/public_ops.h"

#include "base/value.h"

#include <math.h>
#include <string.h>

static gw_shape shape_from(gw_scope *scope, const gw_value *list)
{
    gw_args sizes = gw_items(scope, list);
    int64_t *dims = gw_scope_allocate(scope, sizes.count, sizeof *dims);
    for (size_t i = 0; dims && i < sizes.count; i++)
        dims[i] = gw_as_int(scope, sizes.items[i]);
    return (gw_shape){dims ? sizes.count : 0, dims};
}

#define V(i) gw_arg(scope, args, i)
#define I(i) gw_as_int(scope, V(i))
#define D(i) (int)I(i)
#define R(i) gw_as_float(scope, V(i))
#define B(i) gw_as_bool(scope, V(i))
#define S(i) shape_from(scope, V(i))
#define TYPE(i) (gw_dtype) I(i)
#define REST ((gw_args){args.count - 1, args.items + 1})
#define EMBEDDING(i) &GW_EMBEDDING_OPTIONS(.padding_index = I(i), .sparse_gradient = B((i) + 1))

#define NAMED(text, function, ...)                                                                 \
    if (strcmp(name, text) == 0)                                                                   \
    return gw_##function(scope, __VA_ARGS__)
#define OP(function, ...) NAMED(#function, function, __VA_ARGS__)
#define UNARY(function) OP(function, V(0))
#define BINARY(function) OP(function, V(0), V(1))

static gw_value *call_with_options(gw_scope *scope, const char *name, gw_args args)
{
    NAMED("sum", sum_along, V(0), D(1), B(2));
    NAMED("mean", mean_along, V(0), D(1), B(2));
    NAMED("max", max_along, V(0), D(1), B(2));
    NAMED("norm", norm_along, V(0), R(1), D(2), B(3));
    NAMED("cross_entropy", cross_entropy_with, V(0), V(1),
          &GW_CROSS_ENTROPY_OPTIONS(.reduction = (gw_reduction)I(2), .ignore_index = I(3)));
    return NULL;
}

gw_value *call_public(gw_scope *scope, const char *name, gw_args args)
{
    gw_value *result = args.count > 2 ? call_with_options(scope, name, args) : NULL;
    if (result || !gw_ok(scope))
        return result;
    /* clang-format off */
    BINARY(add); BINARY(sub); BINARY(mul); BINARY(div); BINARY(pow); BINARY(assign);
    BINARY(add_in_place); BINARY(sub_in_place); BINARY(mul_in_place); BINARY(div_in_place);
    BINARY(pow_in_place); BINARY(matmul); BINARY(cross_entropy);
    BINARY(eq); BINARY(ne); BINARY(lt); BINARY(le); BINARY(gt); BINARY(ge);
    UNARY(exp); UNARY(log); UNARY(sqrt); UNARY(sin); UNARY(cos); UNARY(tanh); UNARY(sigmoid);
    UNARY(gelu); UNARY(relu); UNARY(abs); UNARY(sum); UNARY(mean); UNARY(max);
    UNARY(clone); UNARY(detach); UNARY(t);
    /* clang-format on */
    OP(where, V(0), V(1), V(2));
    OP(clamp, V(0), V(1), V(2));
    OP(cast, V(0), TYPE(1));
    OP(transpose, V(0), D(1), D(2));
    OP(permute, V(0), S(1));
    OP(view, V(0), S(1));
    OP(reshape, V(0), S(1));
    OP(flatten, V(0), D(1), D(2));
    OP(unflatten, V(0), D(1), S(2));
    OP(expand, V(0), S(1));
    OP(squeeze, V(0), D(1));
    OP(unsqueeze, V(0), D(1));
    OP(select, V(0), D(1), I(2));
    OP(slice, V(0), D(1), I(2), I(3));
    OP(split, V(0), D(1), I(2));
    NAMED("item", arg, gw_items(scope, V(0)), (size_t)I(1));
    OP(diagonal, V(0), I(1), D(2), D(3));
    OP(as_strided, V(0), S(1), S(2), I(3));
    OP(norm, V(0), R(1));
    OP(argmax, V(0), D(1));
    OP(cumsum, V(0), D(1));
    OP(sort, V(0), D(1), B(2));
    OP(argsort, V(0), D(1), B(2));
    OP(cat, D(0), REST);
    OP(stack, D(0), REST);
    OP(gather, V(0), D(1), V(2));
    OP(index_select, V(0), D(1), V(2));
    OP(linear, V(0), V(1), V(2));
    OP(softmax, V(0), D(1));
    OP(log_softmax, V(0), D(1));
    OP(layer_norm, V(0), V(1), V(2), R(3));
    OP(dropout, gw_generator_create(scope, 1), V(0), R(1));
    OP(attention, V(0), V(1), V(2),
       &GW_ATTENTION_OPTIONS(.mask = V(3), .scale = gw_kind_of(V(4)) == GW_NIL ? NAN : R(4),
                             .causal = B(5)));
    OP(embedding, V(0), V(1), EMBEDDING(2));
    OP(embedding_bag, V(0), V(1), V(2), V(3), (gw_reduction)I(4), EMBEDDING(5));
    OP(binary_cross_entropy_with_logits, V(0), V(1), (gw_reduction)I(2));
    OP(squared_error, V(0), V(1), (gw_reduction)I(2));
    OP(make_positions, V(0), I(1));
    OP(strip_pad, V(0), I(1));
    OP(convert_padding_direction, V(0), I(1), (gw_padding_direction)I(2));
    OP(zeros, TYPE(0), S(1));
    OP(ones, TYPE(0), S(1));
    OP(full, TYPE(0), S(1), R(2));
    OP(eye, TYPE(0), I(1), I(2));
    OP(arange, TYPE(0), R(1), R(2), R(3));
    OP(linspace, TYPE(0), R(1), R(2), I(3));
    OP(logspace, TYPE(0), R(1), R(2), I(3), R(4));
    return gw_fail(scope, GW_ERR_NOT_FOUND, "call_public has no line for %s", name);
}
