#include "proto/trace/numbers.h"

#include "proto/rpc/request.h"
#include "proto/trace/messages.h"

typedef struct numbers {
    _Atomic uint32_t holders[GW_MOST_TRACES];
    atomic_size_t next; /* they take turns, so that what outlives a trace seldom meets the next */
} numbers;

static bool hand_over(numbers *state, size_t trace, uint32_t from, uint32_t to)
{
    return atomic_compare_exchange_strong(&state->holders[trace], &from, to);
}

static gw_value *serve_reserve(gw_scope *scope, gw_args args, void *data)
{
    (void)args;
    numbers *state = data;
    for (size_t tries = 0, first = state->next++; tries < GW_MOST_TRACES; tries++) {
        size_t trace = (first + tries) % GW_MOST_TRACES;
        gw_value *number = gw_int(scope, (int64_t)trace);
        if (!number || hand_over(state, trace, 0, gw_request_of(scope)->from))
            return number;
    }
    return gw_fail(scope, GW_ERR_LIMIT, "the job has %d traces under way already", GW_MOST_TRACES);
}

static gw_value *serve_release(gw_scope *scope, gw_args args, void *state)
{
    size_t trace = (size_t)gw_int_arg(scope, args, 0, 0, GW_MOST_TRACES - 1);
    if (gw_ok(scope))
        hand_over(state, trace, gw_request_of(scope)->from, 0);
    return NULL;
}

static void on_gone(gw_node *node, void *state, uint32_t peer)
{
    (void)node;
    for (size_t trace = 0; trace < GW_MOST_TRACES; trace++)
        hand_over(state, trace, peer, 0);
}

bool gw_trace_numbers_attach(gw_node *founder, gw_error *error)
{
    static const gw_service service = {.size = sizeof(numbers), .on_gone = on_gone};
    numbers *state = gw_node_attach(founder, &service, error);
    if (state && founder->settings.trace_file)
        state->holders[GW_JOBS_TRACE] = GW_FOUNDER;
    return state &&
           gw_offer(founder, GW_TRACE_RESERVE, serve_reserve, state, GW_RUN_IN_ORDER, error) &&
           gw_offer(founder, GW_TRACE_RELEASE, serve_release, state, GW_RUN_IN_ORDER, error);
}
