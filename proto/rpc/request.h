/* The callee's side of a call: the registered functions, and running them. */
#pragma once

#include "proto/rpc/node.h"

typedef enum gw_run_mode {
    GW_RUN_ON_POOL,
    /* The same, except that a node's call to itself runs on the caller's thread. */
    GW_RUN_DIRECTLY_IF_LOCAL,
    /* The same again, and one caller's requests run one at a time, in their order. */
    GW_RUN_IN_TURN,
    /* On the pool, and in turn with that caller's others whose first argument is the same number.
     */
    GW_RUN_IN_LANE,
    /* On the pool, but not counted as work, and also while the node is closing. */
    GW_RUN_AS_CONTROL,
    /* The last two together. These lanes are not the others'. */
    GW_RUN_IN_CONTROL_LANE,
    /* Where the message is delivered, before the next one. Such a function must be quick and must
     * not wait. These are control too. */
    GW_RUN_IN_ORDER
} gw_run_mode;

typedef struct gw_offering {
    gw_function *function;
    void *data;
    gw_run_mode mode;
    gw_pace pace;
} gw_offering;

void gw_offering_destroy(void *offering);

struct gw_request {
    gw_task task; /* its scope is the function's */
    uint32_t from;
    gw_envelope envelope; /* which becomes the reply's */
    uint64_t call_span;
    gw_offering *offering;
    gw_args args;
    void *place; /* held, until the result that is to be kept has gone there */
    bool has_run, is_deferred;
    GW_ARRAY(uint32_t) owners; /* that must have heard its claims before it runs */

    /* Admission's. */
    gw_account *account;
    _Atomic uint64_t charge;
    _Atomic(gw_grant *) grant;
};

bool gw_requests_attach(gw_node *node, gw_error *error);

/* gw_register without its checks on the name. */
bool gw_offer(gw_node *node, const char *name, gw_function *function, void *data, gw_run_mode mode,
              gw_error *error);
/* The request behind the scope that a function was given. */
gw_request *gw_request_of(gw_scope *scope);

/* While a request's arguments are read: it is not to run until that node has acted on all that this
 * one has sent it. In any other scope this does nothing. */
void gw_request_await_node(gw_scope *scope, uint32_t owner);

/* Leaves the reply to gw_request_finish. The function must return without using its scope once it
 * has let another thread have the request. Returns a hold for that. */
gw_request *gw_request_defer(gw_scope *scope);
gw_request *gw_request_defer_locked(gw_scope *scope);
/* Replies with the error of the request's scope if it has one, and releases the hold. */
void gw_request_finish(gw_request *request, gw_value *result);
/* The same for a reply that was ready, and only had to wait. Traces show that as a queue. */
void gw_request_release(gw_request *request, gw_value *result);

/* The decoder's scope has failed if the envelope is malformed. */
void gw_request_arrived(gw_decoder *decoder, const gw_delivery *delivery,
                        const gw_envelope *envelope, gw_fields *fields);
