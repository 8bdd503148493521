#include "autograd/ops.h"

#include "autograd/apply.h"
#include "proto/rpc/request.h"

#include <gradwire/reference.h>
#include <stdio.h>

static gw_value *serve_op(gw_scope *scope, gw_args args, void *op)
{
    gw_row operands = {.scope = scope};
    for (size_t i = 0; i < args.count; i++) {
        gw_value *given = args.items[i];
        gw_row_add(&operands, given->kind == GW_REFERENCE ? gw_fetch(scope, given) : given);
    }
    return gw_apply_op(scope, *(const gw_op *)op, gw_row_args(&operands), NULL);
}

bool gw_ops_attach(gw_node *node, gw_error *error)
{
#define OP_ID(name, ...) GW_OP_##name,
    static const gw_op all[GW_PUBLIC_OP_COUNT] = {GW_PUBLIC_OPS(OP_ID, OP_ID, OP_ID, OP_ID)};
    for (size_t i = 0; i < GW_PUBLIC_OP_COUNT; i++) {
        char name[GW_MAX_FUNCTION_NAME + 1];
        snprintf(name, sizeof name, "gw.%s", gw_op_name(all[i]));
        if (!gw_offer(node, name, serve_op, (void *)&all[i], GW_RUN_ON_POOL, error))
            return false;
    }
    return true;
}
