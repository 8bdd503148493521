#include "proto/trace/numbers.h"

#include "proto/rpc/request.h"
#include "proto/trace/messages.h"

typedef struct numbers {
    pthread_mutex_t lock;
    gw_id claims[GW_MOST_TRACES]; /* zeros if it is free */
    size_t last; /* they take turns, so that what outlives a trace seldom meets the next */
} numbers;

static gw_id claim_in(gw_scope *scope, gw_args args)
{
    return (gw_id){gw_request_of(scope)->from, (uint64_t)gw_int_arg(scope, args, 0, 1, INT64_MAX)};
}

static gw_value *serve_reserve(gw_scope *scope, gw_args args, void *data)
{
    numbers *state = data;
    gw_id claim = claim_in(scope, args);
    gw_value *number = NULL;
    pthread_mutex_lock(&state->lock);
    for (size_t tries = 0; tries < GW_MOST_TRACES && !number && gw_ok(scope); tries++) {
        state->last = (state->last + 1) % GW_MOST_TRACES;
        if (!state->claims[state->last].node && (number = gw_int(scope, (int64_t)state->last)))
            state->claims[state->last] = claim;
    }
    pthread_mutex_unlock(&state->lock);
    return number ? number
                  : gw_fail(scope, GW_ERR_LIMIT, "the job has %d traces under way already",
                            GW_MOST_TRACES);
}

/* With a number of 0, all of that node's. */
static void release(numbers *state, gw_id claim)
{
    pthread_mutex_lock(&state->lock);
    for (gw_id *each = state->claims; each < state->claims + GW_MOST_TRACES; each++) {
        if (each->node == claim.node && (!claim.number || each->number == claim.number))
            *each = (gw_id){0};
    }
    pthread_mutex_unlock(&state->lock);
}

static gw_value *serve_release(gw_scope *scope, gw_args args, void *state)
{
    gw_id claim = claim_in(scope, args);
    if (gw_ok(scope))
        release(state, claim);
    return NULL;
}

static void on_gone(gw_node *node, void *state, uint32_t peer)
{
    (void)node;
    release(state, (gw_id){peer, 0});
}

bool gw_trace_numbers_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {.size = sizeof(numbers), .on_gone = on_gone};
    numbers *state = gw_node_attach(node, &service, error);
    if (state && node->settings.trace_file)
        state->claims[GW_JOBS_TRACE].node = GW_FOUNDER;
    return state &&
           gw_offer(node, GW_TRACE_RESERVE, serve_reserve, state, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, GW_TRACE_RELEASE, serve_release, state, GW_RUN_IN_ORDER, error);
}
