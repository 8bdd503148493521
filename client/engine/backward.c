/* The engine's backward pass. Hooks on the leaves collect their gradients, and start each bucket's
 * reduction as soon as it and those before it are complete. */
#include "autograd/gradients.h"
#include "autograd/hooks.h"
#include "client/collective/breaks.h"
#include "client/engine/buckets.h"
#include "client/gradients.h"

#include <gradwire/autograd.h>
#include <gradwire/ops.h>

/* While the hooks are on, it is theirs alone. They run one at a time, but on any thread. */
typedef struct overlap {
    gw_engine *engine;
    gw_scope *scope; /* of the reductions */
    bool ends_update;
    size_t *missing;   /* for each bucket, the gradients that may yet come */
    gw_future **turns; /* those that have started */
    size_t started;
} overlap;

typedef struct arrival {
    overlap *pass;
    gw_weight *weight;
} arrival;

/* The last is left to the caller's thread, which by then has nothing else to do. */
static void start_complete_buckets(overlap *self)
{
    gw_engine *engine = self->engine;
    while (self->ends_update && self->started + 1 < engine->buckets.count && gw_ok(self->scope)) {
        gw_bucket *next = gw_bucket_in_turn(engine, self->started);
        if (self->missing[next - engine->buckets.items])
            return;
        self->turns[self->started++] =
            gw_group_queue_turn(self->scope, engine->group, gw_bucket_reduce, next);
    }
}

static gw_value *in_type(gw_scope *scope, gw_value *gradient, gw_dtype dtype)
{
    if (gradient->kind != GW_SPARSE)
        return (gw_value *)gw_converted(scope, (gw_tensor *)gradient, dtype);
    return gw_sparse(scope, gw_sparse_height(scope, gradient), gw_sparse_indices(scope, gradient),
                     gw_cast(scope, gw_sparse_values(scope, gradient), dtype));
}

static gw_value *on_gradient(gw_scope *scope, gw_value *gradient, void *data)
{
    const arrival *self = data;
    gw_weight *weight = self->weight;
    gw_dtype dtype = self->pass->engine->buckets.items[weight->bucket].dtype;
    gw_gradient_add(scope, &weight->gradient, in_type(scope, gradient, dtype));
    if (gw_ok(scope)) {
        self->pass->missing[weight->bucket]--;
        start_complete_buckets(self->pass);
    }
    return NULL;
}

static gw_value *scaled_loss(gw_scope *scope, const gw_engine *engine, gw_value *loss)
{
    double factor = engine->scale.now / (double)engine->options.accumulation_steps;
    if (factor == 1)
        return loss;
    loss = gw_cast(scope, loss, gw_dtype_widened(gw_dtype_of(scope, loss)));
    return gw_mul(scope, loss, gw_float(scope, factor));
}

static void go_back(gw_scope *scope, overlap *self, gw_value *loss)
{
    gw_engine *engine = self->engine;
    size_t count = engine->weights.count;
    arrival *arrivals = gw_scope_allocate(scope, count, sizeof *arrivals);
    for (size_t i = 0; arrivals && i < count; i++) {
        gw_weight *weight = &engine->weights.items[i];
        arrivals[i] = (arrival){self, weight};
        if (gw_hook_if_used(scope, weight->leaf, on_gradient, &arrivals[i]))
            self->missing[weight->bucket]++;
    }
    gw_backward(scope, scaled_loss(scope, engine, loss));
    for (size_t i = 0; arrivals && i < count; i++)
        gw_unhook(scope->context, engine->weights.items[i].leaf, &arrivals[i]);
    GW_EACH_OF (gw_served, served, engine->served)
        gw_gradient_add(scope, &served->gradient, gw_take_gradient(scope, served->handle));
}

static void run_pass(gw_scope *scope, gw_engine *engine, gw_value *loss)
{
    gw_scope reducing;
    gw_scope_init_plain(&reducing, scope);
    overlap self = {engine, &reducing,
                    .ends_update = ++engine->own_batches == engine->options.accumulation_steps};
    self.missing = gw_scope_allocate(scope, engine->buckets.count, sizeof(size_t));
    self.turns = gw_scope_allocate(scope, engine->buckets.count, sizeof(gw_future *));
    gw_time began = gw_now();
    if (self.missing && self.turns)
        go_back(scope, &self, loss);
    gw_time returned = gw_timer_stop(&engine->timers, GW_TIMER_BACKWARD_INNER, began);
    if (!gw_ok(scope)) {
        gw_group_give_up(engine->group, &scope->error); /* before the turns are cancelled */
        gw_scope_fail_with(&reducing, &scope->error);
    } else if (self.ends_update) {
        gw_wait_all(&reducing, (gw_futures){self.started, self.turns});
        gw_buckets_reduce(&reducing, engine, self.started);
        gw_timer_stop(&engine->timers, GW_TIMER_BACKWARD_ALLREDUCE, returned);
    }
    gw_scope_leave_child(&reducing, scope, NULL);
}

void gw_engine_backward(gw_scope *scope, gw_engine *engine, gw_value *loss)
{
    if (!gw_engine_check_turn(scope, engine, false))
        return;
    gw_time began = gw_now();
    gw_scope pass;
    gw_scope_init_for_gradients(&pass, scope);
    loss = gw_kind_of(loss) == GW_REFERENCE ? gw_fetch(&pass, loss) : loss;
    engine->loss_sum += gw_as_float(&pass, loss);
    gw_error_locate(&pass.error, "the loss");
    if (gw_ok(&pass))
        run_pass(&pass, engine, loss);
    if (gw_ok(&pass))
        engine->awaits_step = true;
    else
        gw_engine_abandon(engine, &pass.error);
    gw_scope_leave_child(&pass, scope, NULL);
    gw_timer_stop(&engine->timers, GW_TIMER_BACKWARD, began);
}
