#include "tests/support/training.h"

#include "autograd/context.h"
#include "examples/transformer/stages.h"
#include "tests/support/check.h"
#include "tests/support/functions.h"

#include <malloc.h>

#define ARG(index) gw_arg(scope, args, index)

gw_value *small_model(gw_scope *scope, gw_value *weights, gw_args inputs, void *data)
{
    gw_value *x = gw_linear(scope, gw_arg(scope, inputs, 0), gw_get(scope, weights, "w1"),
                            gw_get(scope, weights, "b1"));
    x = gw_dropout(scope, data, gw_tanh(scope, x), data ? 0.5 : 0);
    return gw_linear(scope, x, gw_get(scope, weights, "w2"), gw_nil(scope));
}

gw_value *small_weights(gw_scope *scope)
{
    return MAP(scope, gw_string(scope, "w1"), noise(scope, 1, GW_F64, GW_SHAPE(16, 4)),
               gw_string(scope, "b1"), noise(scope, 2, GW_F64, GW_SHAPE(16)),
               gw_string(scope, "w2"), noise(scope, 3, GW_F64, GW_SHAPE(2, 16)));
}

static gw_value *as_leaf(gw_scope *scope, gw_value *tensor, void *unused)
{
    (void)unused;
    return gw_require_grad(scope, tensor);
}

gw_value *as_leaves(gw_scope *scope, gw_value *tensors)
{
    return gw_map_tensors(scope, tensors, as_leaf, NULL);
}

static atomic_int live_modules, slow_steps;

/* Gives small_model's result, whether it is training, and how often this instance has run. */
static gw_value *coded_forward(gw_scope *scope, gw_value *weights, gw_args inputs, void *runs)
{
    return LIST(scope, small_model(scope, weights, inputs, NULL),
                gw_bool(scope, gw_is_training(scope)), gw_int(scope, ++*(atomic_int *)runs));
}

static void destroy_coded(void *runs)
{
    free(runs);
    live_modules--;
}

/* (weights): a module of code. "coded_modules" gives how many exist. */
FUNCTION(coded_module)
{
    live_modules++;
    return gw_share_module(
        scope, &GW_MODULE_CODE(.name = "coded", .forward = coded_forward, .weights = ARG(0),
                               .data = calloc(1, sizeof(atomic_int)), .destroy = destroy_coded));
}

FUNCTION(coded_modules)
{
    return gw_int(scope, live_modules);
}

/* (name, input) */
FUNCTION(attach_and_run)
{
    return gw_forward(scope, gw_module(scope, gw_as_string(scope, ARG(0)), NULL), GW_ARGS(ARG(1)));
}

/* The id of the call's context, or else of a new one. */
FUNCTION(context_id)
{
    gw_scope *step = begin_recording(scope);
    const gw_context *context = step->context;
    return gw_scope_return(step, scope,
                           context ? LIST(step, gw_int(step, (int64_t)context->id.node),
                                          gw_int(step, (int64_t)context->id.number))
                                   : NULL);
}

/* (weights, factor): the gradient of factor * sum(weights), in a context of its own. */
FUNCTION(own_gradient)
{
    gw_value *weights = ARG(0);
    gw_scope *step = begin_recording(scope);
    gw_backward(step, gw_sum(step, gw_mul(step, weights, ARG(1))));
    return gw_scope_return(step, scope, gw_gradient(step, weights));
}

static gw_value *first_argument(gw_scope *scope, gw_args args, gw_value **saved, void *unused)
{
    (void)saved, (void)unused;
    return gw_clone(scope, ARG(0));
}

static gw_value *refuse_gradient(gw_scope *scope, gw_value *saved, gw_value *gradient, void *unused)
{
    (void)saved, (void)gradient, (void)unused;
    return gw_fail(scope, GW_ERR_FAILED, "it broke");
}

/* (x): x, through an op whose backward step fails. */
FUNCTION(brittle)
{
    return gw_apply(
        scope,
        &GW_CUSTOM_OP(.name = "glass", .forward = first_argument, .backward = refuse_gradient),
        args);
}

static gw_value *dawdle(gw_scope *scope, gw_value *gradient, void *unused)
{
    (void)scope, (void)gradient, (void)unused;
    slow_steps++;
    sleep_ms(10);
    return NULL;
}

/* (x, n): x, through n ops that are slow going back. "slow_steps_taken" counts those steps. */
FUNCTION(sluggish)
{
    gw_value *x = ARG(0);
    for (int64_t left = gw_as_int(scope, ARG(1)); left > 0; left--) {
        x = gw_clone(scope, x);
        gw_hook_tensor(scope, x, dawdle, NULL);
    }
    return x;
}

FUNCTION(slow_steps_taken)
{
    return gw_int(scope, slow_steps);
}

/* (x): 0 * sqrt(x), whose gradient at 0 is NaN. */
FUNCTION(steep)
{
    gw_scope *part = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.label = "cliff"));
    return gw_scope_return(part, scope, gw_mul(part, gw_sqrt(part, ARG(0)), gw_int(part, 0)));
}

/* (trainers, gradient): the mean of that many, once all have come. It holds no thread meanwhile. */
FUNCTION(average)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static gw_future *round;
    static gw_value *total;
    static int64_t reported;
    pthread_mutex_lock(&lock);
    round = round ? round : gw_future_keep(gw_promise(scope));
    gw_defer(scope, round);
    gw_value *sum = total ? gw_add(scope, total, ARG(1)) : ARG(1);
    gw_release(total);
    total = NULL;
    if (++reported < gw_as_int(scope, ARG(0))) {
        total = gw_keep(sum);
    } else {
        gw_complete(round, gw_div(scope, sum, ARG(0)));
        gw_future_release(round);
        round = NULL;
        reported = 0;
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* (steps, seed): trains a tiny split transformer to count, and gives its last loss. */
FUNCTION(train_stages)
{
    const sizes tiny = {.layers = 2, .heads = 2, .width = 16, .length = 8};
    gw_optimizer *adam = gw_optimizer_create(scope, &GW_ADAM(.learning_rate = 3e-3));
    pipeline stages = host_stages(scope, tiny, gw_generator_create(scope, 1), adam);
    gw_generator *random = gw_generator_create(scope, (uint64_t)gw_as_int(scope, ARG(1)));
    double loss = NAN;
    for (int64_t left = gw_as_int(scope, ARG(0)); left > 0 && gw_ok(scope); left--) {
        gw_scope *step = begin_recording(scope);
        gw_value *text = gw_add(step, gw_randint(step, random, GW_SHAPE(4, 1), 0, 20),
                                gw_arange(step, GW_I64, 0, (double)tiny.length + 1, 1));
        loss = run_pipeline(step, stages, text, 2);
        gw_clip_gradients(step, adam, 1);
        gw_optimizer_step(step, adam);
        gw_scope_return(step, scope, NULL);
    }
    return gw_float(scope, loss);
}

/* The bytes that are allocated, which unlike pages do not depend on how they lie. */
FUNCTION(heap_in_use)
{
    struct mallinfo2 heap = mallinfo2();
    return gw_int(scope, (int64_t)(heap.uordblks + heap.hblkhd));
}

/* (table, keys) */
FUNCTION(look_up)
{
    return gw_lookup(scope, gw_arg(scope, args, 0), gw_arg(scope, args, 1), NULL);
}

void register_training_functions(gw_node *node)
{
    OFFER(coded_module), OFFER(coded_modules), OFFER(attach_and_run), OFFER(context_id);
    OFFER(own_gradient), OFFER(brittle), OFFER(sluggish), OFFER(slow_steps_taken), OFFER(steep);
    OFFER(average), OFFER(train_stages), OFFER(heap_in_use), OFFER(look_up);
}
