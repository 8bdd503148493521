#include "autograd/ops.h"

#include "autograd/apply.h"
#include "proto/rpc/request.h"
#include "rref/remote.h"

#define SIZE "gw.size"

#define OP_ID(name, ...) GW_OP_##name,
#define OP_FUNCTION(name, ...) "gw." #name,
static const gw_op ids[] = {GW_PUBLIC_OPS(OP_ID, OP_ID, OP_ID, OP_ID)};
static const char *const functions[] = {
    GW_PUBLIC_OPS(OP_FUNCTION, OP_FUNCTION, OP_FUNCTION, OP_FUNCTION)};

static gw_value *run_op(gw_scope *scope, gw_args args, void *op)
{
    return gw_apply_op(scope, *(const gw_op *)op, args, NULL);
}

static gw_value *serve_op(gw_scope *scope, gw_args args, void *op)
{
    gw_scope_take_node_device(scope);
    return gw_with_fetched(scope, args, run_op, op);
}

gw_value *gw_apply_to_reference(gw_scope *scope, gw_reference *first, gw_op op, gw_args args)
{
    const gw_reference_type *type = gw_reference_type_of(first);
    gw_value *result = NULL;
    gw_values_present(scope, args);
    if ((int)op >= GW_PUBLIC_OP_COUNT)
        gw_fail(scope, GW_ERR_INVALID, "expected a tensor, got a reference");
    else if (type->apply && gw_ok(scope))
        result = type->apply(scope, first, (int)op, args);
    else if (gw_as_reference(scope, (gw_value *)first))
        result = gw_remote_on(scope, gw_reference_node(scope, first), functions[op], args);
    gw_error_locate(&scope->error, "%s", gw_op_name(op));
    return result;
}

/* (tensor, dim) */
static gw_value *measure(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    int dim = (int)gw_int_arg(scope, args, 1, INT32_MIN, INT32_MAX);
    return gw_int(scope, gw_size(scope, gw_arg(scope, args, 0), dim));
}

static gw_value *serve_size(gw_scope *scope, gw_args args, void *unused)
{
    return gw_with_fetched(scope, args, measure, unused);
}

int64_t gw_size_on_owner(gw_scope *scope, gw_value *reference, int dim)
{
    if (gw_reference_type_of((const gw_reference *)reference)->apply) /* it has no owner */
        return gw_size(scope, reference, dim);
    const gw_reference *checked = gw_as_reference(scope, reference);
    if (!checked)
        return 0;
    return gw_as_int(scope,
                     gw_call_and_wait(scope, gw_reference_node(scope, checked), SIZE,
                                      GW_ARGS(reference, gw_int(scope, dim)), GW_WITHOUT_CONTEXT));
}

bool gw_ops_attach(gw_node *node, gw_error *error)
{
    for (size_t i = 0; i < GW_PUBLIC_OP_COUNT; i++) {
        if (!gw_offer(node, functions[i], serve_op, (void *)&ids[i], GW_RUN_ON_POOL, error))
            return false;
    }
    return gw_offer(node, SIZE, serve_size, NULL, GW_RUN_ON_POOL, error);
}
