#include "client/step.h"

#include "autograd/holders.h"
#include "client/gradients.h"
#include "client/optimizer.h"
#include "client/parameter.h"
#include "client/pushes.h"
#include "client/rounds.h"
#include "client/trip.h"
#include "proto/rpc/request.h"
#include "train/messages.h"

#define STEP "gw.step"

enum { TARGET, ROUND, LEAF, FIELDS };

static void add_push(gw_batch *pushes, gw_value *target, gw_value *round, gw_value *gradient)
{
    gw_scope *scope = pushes->scope;
    const gw_reference *reference = gw_as_reference(scope, target);
    if (!reference || (gradient->kind == GW_NIL && !gw_as_int(scope, round)))
        return;
    if (!gw_is_parameter(target)) {
        gw_batch_add(pushes, reference->owner, GW_ARGS(target, gw_int(scope, 0), round, gradient));
        return;
    }
    const gw_known *known = gw_known_of(scope, target);
    if (!known)
        return;
    gw_outgoing outgoing = gw_prepare_push(scope, known, gradient);
    gw_error_locate(&scope->error, "'%s'", known->terms->name);
    gw_batch_add_push(pushes, &outgoing, gw_as_int(scope, round));
}

/* (member, target, round, leaf or nil, target, ...): pushes this node's gradients for them. */
static gw_value *push_held(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_row gradients = {.scope = scope};
    for (size_t i = 1; i < args.count; i += FIELDS) {
        gw_value *leaf = gw_arg(scope, args, i + LEAF);
        gw_row_add(&gradients,
                   gw_kind_of(leaf) == GW_NIL ? leaf : gw_held_gradient(scope, leaf, true));
    }
    gw_scope pushing;
    gw_scope_init_child(&pushing, scope);
    gw_scope_make_plain(&pushing);
    gw_batch pushes = {.scope = &pushing, .first = GW_ARGS(gw_arg(&pushing, args, 0))};
    for (size_t i = 0; i < gradients.count && gw_ok(&pushing); i++) {
        gw_value *const *fields = args.items + 1 + i * FIELDS;
        add_push(&pushes, fields[TARGET], fields[ROUND], gradients.items[i]);
    }
    gw_batch_start(&pushes, GW_PARAMETER_PUSH, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&pushes);
    return gw_scope_leave_child(&pushing, scope, NULL);
}

static int64_t round_for(gw_scope *scope, gw_value *target)
{
    gw_known *known = gw_is_parameter(target) ? gw_known_of(scope, target) : NULL;
    if (!known)
        return 0;
    gw_trips_await(scope, known);
    return gw_take_round(scope, known);
}

/* A gradient goes from where it is, which is no journey at all when that is its weights' owner. A
 * round must hear from this node even if there is none. */
static void step(gw_scope *scope, gw_trainees all)
{
    gw_value *self = gw_int(scope, scope->node->id);
    gw_batch elsewhere = {.scope = scope, .first = GW_ARGS(self)};
    gw_row from_here = {.scope = scope};
    gw_row_add(&from_here, self);
    const uint32_t *places = gw_locate_gradients(scope, all.leaves);
    for (size_t i = 0; places && i < all.leaves.count; i++) {
        gw_value *target = all.targets.items[i];
        gw_args fields =
            GW_ARGS([TARGET] = target, [ROUND] = gw_int(scope, round_for(scope, target)),
                    [LEAF] = places[i] ? all.leaves.items[i] : gw_nil(scope));
        if (places[i] && places[i] != scope->node->id)
            gw_batch_add(&elsewhere, places[i], fields);
        else
            gw_row_extend(&from_here, fields);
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
        gw_span span;
        gw_span_begin(scope, &span, GW_SPAN_OPTIMIZER);
        step(&stepping, all);
        gw_span_end(&stepping, &span, "optimizer step");
        gw_error_locate(&stepping.error, "optimizer step, which may have updated some parameters");
    }
    gw_scope_leave_child(&stepping, scope, NULL);
}

bool gw_step_attach(gw_node *node, gw_error *error)
{
    return gw_offer(node, STEP, push_held, NULL, GW_RUN_ON_POOL, error);
}
