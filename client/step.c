#include "client/step.h"

#include "autograd/holders.h"
#include "client/gradients.h"
#include "client/optimizer.h"
#include "client/parameter.h"
#include "proto/rpc/request.h"

#define STEP "gw.step"

/* (target, leaf, ...): pushes this node's gradients for them. */
static gw_value *push_held(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_row pushes = {.scope = scope};
    for (size_t i = 0; i < args.count; i += 2) {
        gw_value *gradient = gw_held_gradient(scope, gw_arg(scope, args, i + 1), true);
        if (gw_kind_of(gradient) != GW_NIL)
            gw_row_extend(&pushes, GW_ARGS(args.items[i], gradient));
    }
    if (gw_ok(scope))
        gw_push_all(scope, gw_row_args(&pushes));
    return NULL;
}

/* A gradient goes from where it is, which is no journey at all when that is its weights' owner. */
static void step(gw_scope *scope, gw_trainees all)
{
    gw_batch elsewhere = {.scope = scope};
    gw_row from_here = {.scope = scope};
    const uint32_t *places = gw_locate_gradients(scope, all.leaves);
    for (size_t i = 0; places && i < all.leaves.count; i++) {
        gw_args pair = GW_ARGS(all.targets.items[i], all.leaves.items[i]);
        if (places[i] == scope->node->id)
            gw_row_extend(&from_here, pair);
        else if (places[i])
            gw_batch_add(&elsewhere, places[i], pair);
    }
    gw_batch_start(&elsewhere, STEP, GW_WITH_CONTEXT);
    push_held(scope, gw_row_args(&from_here), NULL);
    gw_batch_finish(&elsewhere);
    /* Only now, so that a failed step is not taken for none. */
    gw_forget_holders(scope, gw_names_among(scope, all.leaves));
}

void gw_optimizer_step(gw_scope *scope, gw_optimizer *optimizer)
{
    if (!gw_ok(scope))
        return;
    gw_scope stepping;
    gw_scope_init_for_gradients(&stepping, scope);
    gw_trainees all = gw_optimizer_trainees(&stepping, optimizer);
    if (gw_ok(&stepping)) {
        int64_t began = gw_span_begin(scope->spans);
        step(&stepping, all);
        gw_span_end(scope->spans, began, GW_SPAN_OPTIMIZER, "optimizer step");
        gw_error_locate(&stepping.error, "optimizer step, which may have updated some parameters");
    }
    gw_scope_leave_child(&stepping, scope, NULL);
}

bool gw_step_attach(gw_node *node, gw_error *error)
{
    return gw_offer(node, STEP, push_held, NULL, GW_RUN_ON_POOL, error);
}
