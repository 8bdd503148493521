#include "tests/support/functions.h"

#include "base/value.h"
#include "tests/support/check.h"
#include "tests/support/training.h"

#define ARG(index) gw_arg(scope, args, index)
#define TEXT(index) gw_string_arg(scope, args, index)

static gw_value *kept;
static atomic_int runs, gates_opened, computations, live_tallies;

static gw_args after(gw_args args, size_t skipped)
{
    return skipped < args.count ? (gw_args){args.count - skipped, args.items + skipped}
                                : GW_NO_ARGS;
}

FUNCTION(echo)
{
    return args.count ? ARG(0) : NULL;
}

FUNCTION(all)
{
    return gw_list(scope, args);
}

FUNCTION(name)
{
    return gw_string(scope, gw_node_name(node));
}

FUNCTION(refuse)
{
    return gw_fail(scope, GW_ERR_FAILED, "%s", TEXT(0));
}

/* How many times it has run. */
FUNCTION(count)
{
    return gw_int(scope, ++runs);
}

/* (milliseconds, result) */
FUNCTION(slow)
{
    sleep_ms(gw_as_int(scope, ARG(0)));
    return args.count > 1 ? ARG(1) : NULL;
}

/* (n, result): waits until "open_gate" has run n times. */
FUNCTION(gate)
{
    int64_t needed = gw_as_int(scope, ARG(0));
    for (gw_time limit = gw_deadline_after(120000); gates_opened < needed && gw_now() < limit;)
        sleep_ms(2);
    return args.count > 1 ? ARG(1) : NULL;
}

/* Gives the n that the next opening lets through. */
FUNCTION(next_gate)
{
    return gw_int(scope, gates_opened + 1);
}

FUNCTION(open_gate)
{
    return gw_int(scope, ++gates_opened);
}

/* (node, function, arguments...) */
FUNCTION(relay)
{
    return gw_call(scope, TEXT(0), TEXT(1), after(args, 2));
}

FUNCTION(remote)
{
    return gw_remote(scope, TEXT(0), TEXT(1), after(args, 2));
}

/* (depth, here, there): calls back and forth, and counts the calls. */
FUNCTION(bounce)
{
    int64_t depth = gw_as_int(scope, ARG(0));
    if (depth <= 0)
        return gw_int(scope, 0);
    gw_value *rest =
        gw_call(scope, TEXT(2), "bounce", GW_ARGS(gw_int(scope, depth - 1), ARG(2), ARG(1)));
    return gw_int(scope, gw_as_int(scope, rest) + 1);
}

FUNCTION(time_left)
{
    return gw_int(scope, gw_milliseconds_until(scope->deadline));
}

FUNCTION(fetch)
{
    return gw_fetch(scope, ARG(0));
}

FUNCTION(share)
{
    return gw_share(scope, ARG(0));
}

FUNCTION(leaf)
{
    return gw_require_grad(scope, ARG(0));
}

/* Holds a value until the next "keep". */
FUNCTION(keep)
{
    gw_release(kept);
    kept = gw_kind_of(ARG(0)) == GW_NIL ? NULL : gw_keep(ARG(0));
    return NULL;
}

FUNCTION(fetch_kept)
{
    return gw_fetch(scope, kept);
}

/* (owner, keeper): makes a value on the one for the other to keep, and gives the value. */
FUNCTION(hand_over)
{
    gw_value *made = gw_remote(scope, TEXT(0), "count", GW_NO_ARGS);
    gw_value *value = gw_fetch(scope, made);
    gw_call(scope, TEXT(1), "keep", GW_ARGS(made));
    return value;
}

FUNCTION(barrier)
{
    gw_barrier(scope, ARG(0));
    return NULL;
}

/* (x): x * x, x + x, and a constant. */
FUNCTION(several)
{
    return gw_list(scope, GW_ARGS(gw_mul(scope, ARG(0), ARG(0)), gw_add(scope, ARG(0), ARG(0)),
                                  gw_zeros(scope, GW_F64, GW_SHAPE(2))));
}

/* (x): x * x, after a pass of its own has freed what that saved. */
FUNCTION(spent_square)
{
    gw_value *square = gw_mul(scope, ARG(0), ARG(0));
    gw_backward(scope, gw_sum(scope, square));
    return square;
}

/* (reference): a pass from the sum of its value. */
FUNCTION(backward)
{
    gw_backward(scope, gw_sum(scope, gw_fetch(scope, ARG(0))));
    return NULL;
}

/* (parameter, optimizer's learning rate, steps): descends on the sum of the weights. */
FUNCTION(descend)
{
    gw_optimizer *sgd =
        gw_optimizer_create(scope, &GW_SGD(.learning_rate = gw_as_float(scope, ARG(1))));
    gw_value *weights = gw_parameter(scope, TEXT(0), &GW_PARAMETER_OPTIONS(.optimizer = sgd));
    for (int64_t i = gw_as_int(scope, ARG(2)); i > 0; i--) {
        gw_scope *step = begin_recording(scope);
        gw_backward(step, gw_sum(step, gw_fetch(step, weights)));
        gw_optimizer_step(step, sgd);
        if (gw_scope_end(step) != GW_OK)
            return gw_fail(scope, GW_ERR_FAILED, "%s", gw_last_error());
    }
    return NULL;
}

/* (node, x): opens a context that reaches that node, and then waits at gate 1000. */
FUNCTION(hold_context)
{
    gw_scope *step = begin_recording(scope);
    gw_call(step, TEXT(0), "echo", GW_ARGS(gw_require_grad(step, ARG(1))));
    gate(step, GW_ARGS(gw_int(step, 1000)), node);
    return gw_scope_end(step) == GW_OK ? NULL
                                       : gw_fail(scope, GW_ERR_FAILED, "%s", gw_last_error());
}

/* (node, function, arguments...): relays, and holds no thread meanwhile. */
FUNCTION(forward)
{
    return gw_defer(scope, gw_call_async(scope, TEXT(0), TEXT(1), after(args, 2)));
}

FUNCTION(caller)
{
    return gw_string(scope, gw_caller(scope)->name);
}

FUNCTION(exchange)
{
    return gw_exchange(scope, ARG(0), ARG(1));
}

FUNCTION(local)
{
    return gw_local(scope, ARG(0));
}

/* (node, function, arguments...): a one-way call. */
FUNCTION(tell)
{
    gw_send(scope, TEXT(0), TEXT(1), after(args, 2));
    return NULL;
}

/* Computes until nobody wants its result. "computing" gives how many do. */
FUNCTION(compute)
{
    computations++;
    while (!gw_cancelled(scope))
        sleep_ms(2);
    computations--;
    return NULL;
}

FUNCTION(computing)
{
    return gw_int(scope, computations);
}

static gw_value *add_to_tally(gw_scope *scope, gw_args args, void *total)
{
    int64_t more = gw_as_int(scope, ARG(0));
    return gw_int(scope, atomic_fetch_add((_Atomic int64_t *)total, more) + more);
}

static void destroy_tally(void *total)
{
    free(total);
    live_tallies--;
}

/* (start): an object whose "add" gives the new total. "tallies" gives how many exist. */
FUNCTION(tally)
{
    static const gw_method methods[] = {
        {"add", add_to_tally}, {"refuse", refuse}, {"gate", gate}, {0}};
    _Atomic int64_t *total = malloc(sizeof *total);
    if (!total)
        return gw_fail(scope, GW_ERR_NO_MEMORY, "out of memory");
    atomic_init(total, gw_as_int(scope, ARG(0)));
    live_tallies++;
    return gw_share_object(scope, methods, total, destroy_tally);
}

FUNCTION(tallies)
{
    return gw_int(scope, live_tallies);
}

/* (object, method, arguments...) */
FUNCTION(method)
{
    return gw_call_method(scope, ARG(0), TEXT(1), after(args, 2));
}

void register_test_functions(gw_node *node)
{
    OFFER(echo), OFFER(all), OFFER(name), OFFER(refuse), OFFER(count), OFFER(slow), OFFER(gate);
    OFFER(next_gate), OFFER(open_gate), OFFER(relay), OFFER(remote), OFFER(bounce),
        OFFER(time_left);
    OFFER(fetch), OFFER(share), OFFER(leaf), OFFER(keep), OFFER(fetch_kept), OFFER(barrier);
    OFFER(several), OFFER(spent_square), OFFER(descend), OFFER(hold_context), OFFER(backward);
    OFFER(forward), OFFER(caller), OFFER(exchange), OFFER(local), OFFER(tell), OFFER(compute);
    OFFER(computing), OFFER(tally), OFFER(tallies), OFFER(method), OFFER(hand_over);
    register_training_functions(node);
}
