#include "autograd/ops.h"

#include "autograd/context.h"
#include "proto/rpc/request.h"

#include <gradwire/ops.h>
#include <gradwire/reference.h>
#include <stdio.h>

#define APPLY(op, ...) apply(scope, GW_OP_##op, GW_ARGS(__VA_ARGS__))

static gw_value *apply(gw_scope *scope, gw_op op, gw_args args)
{
    if (!gw_ok(scope))
        return NULL;
    int64_t began = gw_span_begin(scope->spans);
    gw_tensor *result = (gw_tensor *)gw_op_run(scope, op, args);
    gw_span_end(scope->spans, began, GW_SPAN_OP, gw_op_name(op));
    gw_context *context = scope->context;
    if (result && context && gw_dtype_is_float(result->layout.dtype)) {
        pthread_mutex_lock(&context->lock);
        gw_tape_record_op(scope, &context->tape, op, args, result);
        pthread_mutex_unlock(&context->lock);
    }
    return gw_ok(scope) ? (gw_value *)result : NULL;
}

gw_value *gw_add(gw_scope *scope, gw_value *a, gw_value *b)
{
    return APPLY(add, a, b);
}

gw_value *gw_sub(gw_scope *scope, gw_value *a, gw_value *b)
{
    return APPLY(sub, a, b);
}

gw_value *gw_mul(gw_scope *scope, gw_value *a, gw_value *b)
{
    return APPLY(mul, a, b);
}

gw_value *gw_div(gw_scope *scope, gw_value *a, gw_value *b)
{
    return APPLY(div, a, b);
}

gw_value *gw_relu(gw_scope *scope, gw_value *x)
{
    return APPLY(relu, x);
}

gw_value *gw_sum(gw_scope *scope, gw_value *x)
{
    return APPLY(sum, x);
}

gw_value *gw_mean(gw_scope *scope, gw_value *x)
{
    return APPLY(mean, x);
}

gw_value *gw_matmul(gw_scope *scope, gw_value *a, gw_value *b)
{
    return APPLY(matmul, a, b);
}

gw_value *gw_linear(gw_scope *scope, gw_value *x, gw_value *weight, gw_value *bias)
{
    return APPLY(linear, x, weight, bias);
}

gw_value *gw_cross_entropy(gw_scope *scope, gw_value *logits, gw_value *labels)
{
    return APPLY(cross_entropy, logits, labels);
}

gw_value *gw_argmax(gw_scope *scope, gw_value *x, int dim)
{
    return APPLY(argmax, x, gw_int(scope, dim));
}

gw_value *gw_cast(gw_scope *scope, gw_value *x, gw_dtype dtype)
{
    return APPLY(cast, x, gw_int(scope, dtype));
}

gw_value *gw_reshape(gw_scope *scope, gw_value *x, gw_shape shape)
{
    return APPLY(reshape, x, gw_shape_to_list(scope, shape));
}

gw_value *gw_slice(gw_scope *scope, gw_value *x, int dim, int64_t start, int64_t stop)
{
    return APPLY(slice, x, gw_int(scope, dim), gw_int(scope, start), gw_int(scope, stop));
}

gw_value *gw_index_select(gw_scope *scope, gw_value *x, int dim, gw_value *indices)
{
    return APPLY(index_select, x, gw_int(scope, dim), indices);
}

static gw_value *serve_op(gw_scope *scope, gw_args args, void *op)
{
    gw_row operands = {.scope = scope};
    for (size_t i = 0; i < args.count; i++) {
        gw_value *given = args.items[i];
        gw_row_add(&operands, given->kind == GW_REFERENCE ? gw_fetch(scope, given) : given);
    }
    return apply(scope, *(const gw_op *)op, gw_row_args(&operands));
}

bool gw_ops_attach(gw_node *node, gw_error *error)
{
#define OP_ID(name, signature, rule) GW_OP_##name,
    static const gw_op all[GW_OP_COUNT] = {GW_OPS(OP_ID)};
    for (size_t i = 0; i < GW_OP_COUNT; i++) {
        char name[GW_MAX_FUNCTION_NAME + 1];
        snprintf(name, sizeof name, "gw.%s", gw_op_name(all[i]));
        if (!gw_offer(node, name, serve_op, (void *)&all[i], GW_RUN_ON_POOL, error))
            return false;
    }
    return true;
}
