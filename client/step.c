#include "client/step.h"

#include "autograd/gradients.h"
#include "autograd/holders.h"
#include "autograd/leaves.h"
#include "autograd/recording.h"
#include "client/batch.h"
#include "client/optimizer.h"
#include "client/parameter.h"
#include "proto/rpc/request.h"

#include <gradwire/autograd.h>

/* For a parameter whose gradient a pass has reported to be on this node. */
static gw_value *held_gradient(gw_scope *scope, gw_value *parameter, bool take)
{
    const gw_parameter_handle *handle = gw_as_parameter(scope, parameter);
    gw_value *gradient = handle ? gw_named_gradient(scope, handle->name, take) : NULL;
    if (handle && gw_kind_of(gradient) == GW_NIL)
        gw_fail(scope, GW_ERR_INVALID,
                "an earlier step, which failed, used up the gradient of '%s'", handle->name);
    return gradient;
}

/* (parameter or reference, whether to take it) */
static gw_value *serve_gradient(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_value *of = gw_arg(scope, args, 0);
    if (gw_is_parameter(of))
        return held_gradient(scope, of, gw_as_bool(scope, gw_arg(scope, args, 1)));
    return gw_leaf_gradient(scope, gw_fetch(scope, of));
}

static gw_value *ask_for_gradient(gw_scope *scope, uint32_t holder, gw_value *of, bool take)
{
    return gw_call_and_wait(scope, holder, "gw.gradient", GW_ARGS(of, gw_bool(scope, take)),
                            GW_WITH_CONTEXT);
}

static uint32_t holder_at(gw_scope *scope, gw_args holders, size_t index)
{
    return (uint32_t)gw_as_int(scope, holders.items[index]);
}

static gw_value *sum_over_holders(gw_scope *scope, gw_value *parameter, gw_args holders, bool take)
{
    gw_value *total = NULL;
    for (size_t i = 0; i < holders.count; i++) {
        gw_value *part = ask_for_gradient(scope, holder_at(scope, holders, i), parameter, take);
        gw_gradient_add(scope, &total, part);
    }
    return total ? gw_scope_own(scope, total) : gw_nil(scope);
}

static gw_args names_of(gw_scope *scope, gw_args parameters)
{
    gw_row names = {.scope = scope};
    for (size_t i = 0; i < parameters.count; i++) {
        const gw_parameter_handle *handle = gw_as_parameter(scope, parameters.items[i]);
        gw_row_add(&names, handle ? gw_string(scope, handle->name) : NULL);
    }
    return gw_row_args(&names);
}

static gw_value *find_gradient(gw_scope *scope, gw_value *of)
{
    if (gw_kind_of(of) != GW_REFERENCE)
        return gw_leaf_gradient(scope, of);
    const gw_reference *reference = gw_context_of(scope) ? gw_as_reference(scope, of) : NULL;
    if (!reference)
        return NULL;
    if (!gw_is_parameter(of))
        return ask_for_gradient(scope, reference->owner, of, false);
    gw_args holders = gw_holders_of(scope, names_of(scope, GW_ARGS(of)));
    return sum_over_holders(scope, of, gw_list_arg(scope, holders, 0), false);
}

gw_value *gw_gradient(gw_scope *scope, gw_value *of)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope asking;
    gw_scope_init_child(&asking, scope);
    gw_context_resume(&asking);
    return gw_scope_leave_child(&asking, scope, find_gradient(&asking, of));
}

/* (parameter, ...): pushes this node's gradients for them. */
static gw_value *serve_step(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_row pushes = {.scope = scope};
    for (size_t i = 0; i < args.count; i++) {
        gw_row_add(&pushes, args.items[i]);
        gw_row_add(&pushes, held_gradient(scope, args.items[i], true));
    }
    if (gw_ok(scope))
        gw_push_all(scope, gw_row_args(&pushes));
    return NULL;
}

/* A gradient that one other node holds goes from there, which is no journey at all when that node
 * is the parameter's server. Parts that several hold are summed here first, because two steps with
 * the parts are not one step with the sum. */
static void step(gw_scope *scope, gw_args parameters)
{
    gw_batch elsewhere = {.scope = scope};
    gw_row from_here = {.scope = scope};
    gw_args names = names_of(scope, parameters);
    gw_args holders_of_each = gw_holders_of(scope, names);
    for (size_t i = 0; i < parameters.count && gw_ok(scope); i++) {
        gw_value *parameter = parameters.items[i];
        gw_args holders = gw_list_arg(scope, holders_of_each, i);
        if (holders.count == 1 && holder_at(scope, holders, 0) != scope->node->id) {
            gw_batch_add(&elsewhere, holder_at(scope, holders, 0), GW_ARGS(parameter));
        } else if (holders.count) {
            gw_row_add(&from_here, parameter);
            gw_row_add(&from_here, holders.count == 1
                                       ? held_gradient(scope, parameter, true)
                                       : sum_over_holders(scope, parameter, holders, true));
        }
    }
    gw_batch_start(&elsewhere, "gw.step", GW_WITH_CONTEXT);
    if (gw_ok(scope))
        gw_push_all(scope, gw_row_args(&from_here));
    gw_batch_finish(&elsewhere);
    gw_forget_holders(scope, names); /* only now, so that a failed step is not taken for none */
}

void gw_optimizer_step(gw_scope *scope, gw_optimizer *optimizer)
{
    if (!optimizer)
        gw_fail(scope, GW_ERR_INVALID, "the optimizer is NULL");
    if (!optimizer || !gw_ok(scope))
        return;
    gw_scope stepping;
    gw_scope_init_child(&stepping, scope);
    gw_context_resume(&stepping);
    if (gw_context_of(&stepping)) {
        int64_t began = gw_span_begin(scope->spans);
        step(&stepping, gw_optimizer_parameters(&stepping, optimizer));
        gw_span_end(scope->spans, began, GW_SPAN_OPTIMIZER, "optimizer step");
        gw_error_locate(&stepping.error, "optimizer step, which may have updated some parameters");
    }
    gw_scope_leave_child(&stepping, scope, NULL);
}

bool gw_step_attach(gw_node *node, gw_error *error)
{
    return gw_offer(node, "gw.gradient", serve_gradient, NULL, GW_RUN_DIRECTLY_IF_LOCAL, error) &&
           gw_offer(node, "gw.step", serve_step, NULL, GW_RUN_ON_POOL, error);
}
