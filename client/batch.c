#include "client/batch.h"

#include "kernels/ops.h"
#include "train/dispatch.h"

enum { USUAL_WINDOW = 4 };

static gw_batch_call *add_call(gw_batch *batch, uint32_t to)
{
    if (!GW_PUSH(batch->calls, (gw_batch_call){.to = to, .args = {.scope = batch->scope}}))
        return gw_scope_no_memory(batch->scope);
    gw_batch_call *call = &batch->calls.items[batch->calls.count - 1];
    gw_row_extend(&call->args, batch->first);
    return call;
}

void gw_batch_add(gw_batch *batch, uint32_t to, gw_args args)
{
    gw_batch_call *call = NULL;
    for (size_t i = 0; i < batch->calls.count && !call; i++) {
        if (batch->calls.items[i].to == to && !batch->calls.items[i].is_alone)
            call = &batch->calls.items[i];
    }
    if (call || (call = add_call(batch, to)))
        gw_row_extend(&call->args, args);
}

void gw_batch_add_alone(gw_batch *batch, uint32_t to, gw_args args, gw_tensor *landing)
{
    gw_batch_call *call = add_call(batch, to);
    if (!call)
        return;
    gw_row_extend(&call->args, args);
    call->is_alone = true;
    call->landing = landing;
}

/* False if the one that it has waited for failed. */
static bool await_way(const gw_batch *batch, size_t next)
{
    const gw_batch_call *calls = batch->calls.items;
    for (size_t i = next, ahead = 0; calls[next].is_alone && i-- > 0;) {
        ahead += calls[i].is_alone && calls[i].to == calls[next].to;
        if (ahead < (batch->window ? batch->window : USUAL_WINDOW))
            continue;
        gw_scope wait;
        gw_scope_init_child(&wait, batch->scope);
        gw_wait(&wait, calls[i].future);
        gw_scope_clear(&wait);
        gw_scope_fail_with(batch->scope, &wait.error);
        break;
    }
    return gw_ok(batch->scope);
}

void gw_batch_start(gw_batch *batch, const char *function, gw_call_flags flags)
{
    for (size_t i = 0; i < batch->calls.count && gw_ok(batch->scope) && await_way(batch, i); i++) {
        gw_batch_call *call = &batch->calls.items[i];
        gw_args args = gw_row_args(&call->args);
        call->future = gw_dispatch(batch->scope, call->to, function, args, flags,
                                   call->landing ? call->landing->buffer : NULL);
    }
}

gw_future *gw_batch_when_all(gw_batch *batch)
{
    gw_future **futures = gw_scope_allocate(batch->scope, batch->calls.count, sizeof(gw_future *));
    for (size_t i = 0; futures && i < batch->calls.count; i++)
        futures[i] = batch->calls.items[i].future;
    return futures ? gw_when_all(batch->scope, (gw_futures){batch->calls.count, futures}) : NULL;
}

static void land(gw_scope *scope, gw_tensor *landing, gw_value *result)
{
    const gw_tensor *come = gw_as_real(scope, result);
    if (come && !gw_layout_equal(&come->layout, &landing->layout))
        gw_fail(scope, GW_ERR_PROTOCOL, "%s came in place of %s", GW_SHOW(&come->layout),
                GW_SHOW(&landing->layout));
    else if (come && gw_elements(come) != gw_elements(landing))
        gw_copy_into(scope, landing, result);
}

/* A function that ran and then lost track of a call of its own leaves the outcome open too. */
static bool is_in_doubt(const gw_error *error)
{
    bool lost_track = error->status == GW_ERR_TIMEOUT || error->status == GW_ERR_PEER_LOST;
    return error->outcome == GW_OUTCOME_UNKNOWN ||
           (error->outcome == GW_RAN_AND_FAILED && lost_track);
}

void gw_batch_finish(gw_batch *batch)
{
    bool any_ran = false;
    for (size_t i = 0; i < batch->calls.count && batch->calls.items[i].future; i++) {
        gw_scope wait;
        gw_scope_init_child(&wait, batch->scope);
        wait.error.status = GW_OK;
        gw_value *result = gw_wait(&wait, batch->calls.items[i].future);
        batch->succeeded += result != NULL;
        if (result && batch->calls.items[i].landing)
            land(&wait, batch->calls.items[i].landing, result);
        if (result && batch->results)
            gw_row_add(batch->results, gw_keep_in(batch->scope, result));
        gw_scope_leave_child(&wait, batch->scope, NULL);
        if (!gw_ok(&wait) && is_in_doubt(&wait.error))
            batch->scope->error.outcome = GW_OUTCOME_UNKNOWN;
        any_ran |= gw_ok(&wait) || wait.error.outcome != GW_DID_NOT_RUN;
    }
    if (!gw_ok(batch->scope) && any_ran && batch->scope->error.outcome == GW_DID_NOT_RUN)
        batch->scope->error.outcome = GW_RAN_AND_FAILED;
    GW_CLEAR(batch->calls);
}
