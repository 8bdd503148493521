#include "client/gradients.h"

#include "autograd/gradients.h"
#include "autograd/holders.h"
#include "autograd/leaves.h"
#include "autograd/recording.h"
#include "client/parameter.h"
#include "proto/rpc/request.h"

#include <gradwire/autograd.h>

#define GRADIENT "gw.gradient"

bool gw_scope_init_for_gradients(gw_scope *child, const gw_scope *parent)
{
    gw_scope_init_child(child, parent);
    gw_context_resume(child);
    return gw_context_of(child) != NULL;
}

gw_value *gw_held_gradient(gw_scope *scope, gw_value *leaf, bool take)
{
    if (gw_kind_of(leaf) != GW_STRING) {
        gw_scope peeking; /* or this hold on the weights would make their update a copy */
        gw_scope_init_child(&peeking, scope);
        gw_value *weights = (gw_value *)gw_as_tensor(&peeking, gw_local(&peeking, leaf));
        return gw_scope_leave_child(&peeking, scope, gw_leaf_gradient(&peeking, weights, take));
    }
    gw_value *gradient = gw_leaf_gradient(scope, leaf, take);
    if (gw_kind_of(gradient) == GW_NIL)
        gw_fail(scope, GW_ERR_INVALID,
                "an earlier step, which failed, used up the gradient of '%s'",
                gw_as_string(scope, leaf));
    return gradient;
}

/* (leaf, whether to take it) */
static gw_value *serve_gradient(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    return gw_held_gradient(scope, gw_arg(scope, args, 0),
                            gw_as_bool(scope, gw_arg(scope, args, 1)));
}

static gw_value *ask(gw_scope *scope, uint32_t holder, gw_value *leaf, bool take)
{
    return gw_call_and_wait(scope, holder, GRADIENT, GW_ARGS(leaf, gw_bool(scope, take)),
                            GW_WITH_CONTEXT);
}

static uint32_t holder_at(gw_scope *scope, gw_args holders, size_t index)
{
    return (uint32_t)gw_as_int(scope, holders.items[index]);
}

static gw_value *sum_over_holders(gw_scope *scope, gw_value *name, gw_args holders, bool take)
{
    gw_value *total = NULL;
    for (size_t i = 0; i < holders.count; i++)
        gw_gradient_add(scope, &total, ask(scope, holder_at(scope, holders, i), name, take));
    return total ? gw_scope_own(scope, total) : gw_nil(scope);
}

static gw_args holders_of(gw_scope *scope, gw_value *name)
{
    return gw_list_arg(scope, gw_holders_of(scope, GW_ARGS(name)), 0);
}

gw_value *gw_take_gradient(gw_scope *scope, gw_value *parameter)
{
    gw_value *name = gw_leaf_of(scope, parameter);
    gw_value *gradient = sum_over_holders(scope, name, holders_of(scope, name), true);
    gw_forget_holders(scope, GW_ARGS(name));
    return gradient;
}

static gw_value *find_gradient(gw_scope *scope, gw_value *of)
{
    if (gw_kind_of(of) != GW_REFERENCE)
        return gw_leaf_gradient(scope, (gw_value *)gw_as_tensor(scope, of), false);
    const gw_reference *reference = gw_as_reference(scope, of);
    if (!reference)
        return NULL;
    if (!gw_is_parameter(of))
        return ask(scope, reference->owner, of, false);
    gw_value *name = gw_leaf_of(scope, of);
    return sum_over_holders(scope, name, holders_of(scope, name), false);
}

gw_value *gw_gradient(gw_scope *scope, gw_value *of)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope asking;
    gw_value *gradient =
        gw_scope_init_for_gradients(&asking, scope) ? find_gradient(&asking, of) : NULL;
    return gw_scope_leave_child(&asking, scope, gradient);
}

gw_args gw_names_among(gw_scope *scope, gw_args leaves)
{
    gw_row names = {.scope = scope};
    for (size_t i = 0; i < leaves.count; i++) {
        if (leaves.items[i]->kind == GW_STRING)
            gw_row_add(&names, leaves.items[i]);
    }
    return gw_row_args(&names);
}

static uint32_t gather_here(gw_scope *scope, gw_value *name, gw_args holders)
{
    uint32_t self = scope->node->id;
    gw_scope gathering;
    gw_scope_init_child(&gathering, scope);
    gw_add_named_gradient(&gathering, name, sum_over_holders(&gathering, name, holders, true));
    gw_forget_holders(&gathering, GW_ARGS(name));
    gw_note_holders(&gathering, GW_ARGS(name, gw_int(&gathering, self)));
    gw_scope_leave_child(&gathering, scope, NULL);
    return self;
}

const uint32_t *gw_locate_gradients(gw_scope *scope, gw_args leaves)
{
    uint32_t *places =
        gw_node_of(scope) ? gw_scope_allocate(scope, leaves.count, sizeof *places) : NULL;
    gw_args holders_of_each = gw_holders_of(scope, gw_names_among(scope, leaves));
    for (size_t i = 0, named = 0; places && i < leaves.count && gw_ok(scope); i++) {
        gw_value *leaf = leaves.items[i];
        if (leaf->kind == GW_REFERENCE) {
            places[i] = ((const gw_reference *)leaf)->owner;
            continue;
        }
        gw_args holders = gw_list_arg(scope, holders_of_each, named++);
        if (holders.count)
            places[i] = holders.count == 1 ? holder_at(scope, holders, 0)
                                           : gather_here(scope, leaf, holders);
    }
    return gw_ok(scope) ? places : NULL;
}

bool gw_gradients_attach(gw_node *node, gw_error *error)
{
    return gw_offer(node, GRADIENT, serve_gradient, NULL, GW_RUN_DIRECTLY_IF_LOCAL, error);
}
