#include "client/batch.h"

void gw_batch_add(gw_batch *batch, uint32_t to, gw_args args)
{
    size_t at = 0;
    while (at < batch->calls.count && batch->calls.items[at].to != to)
        at++;
    if (at == batch->calls.count) {
        if (!GW_PUSH(batch->calls, (gw_batch_call){.to = to, .args = {.scope = batch->scope}})) {
            gw_scope_no_memory(batch->scope);
            return;
        }
        gw_row_extend(&batch->calls.items[at].args, batch->first);
    }
    gw_row_extend(&batch->calls.items[at].args, args);
}

void gw_batch_start(gw_batch *batch, const char *function, gw_call_flags flags)
{
    for (size_t i = 0; i < batch->calls.count; i++) {
        gw_batch_call *call = &batch->calls.items[i];
        call->future =
            gw_call_start(batch->scope, call->to, function, gw_row_args(&call->args), flags);
    }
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
