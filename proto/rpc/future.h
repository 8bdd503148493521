/* The inside of a future: a call's, a continuation's, or a promise. */
#pragma once

#include "proto/rpc/node.h"

/* Turns a result into what a waiter gets, in the waiter's scope. */
typedef gw_value *gw_adapter(gw_scope *scope, gw_value *result, gw_value *subject);

typedef enum gw_future_kind {
    GW_FUTURE_CALL,
    GW_FUTURE_SEQUEL, /* the task that is registered as {0, number} finishes it */
    GW_FUTURE_PROMISE
} gw_future_kind;

struct gw_future {
    gw_object object;
    gw_future_kind kind;
    gw_node *node;         /* held; NULL if the future was made finished */
    uint64_t number;       /* among the node's pending futures, and on the wire */
    gw_traces traces;      /* that wanted the work of its maker */
    atomic_size_t keepers; /* its scope, and each gw_future_keep */
    gw_adapter *adapt;     /* may be NULL; set by the starter before it shares the future */
    gw_value *subject;     /* held */
    /* Like `adapt`. If not 0, it fails soon after this time, with a better reason than a waiter
     * could give. */
    gw_time gives_up_at;
    bool is_unnamed; /* like `adapt`: in errors, since its starter has more to say */

    /* A call's. Other threads may read these from the moment that it is sent. */
    void *context; /* held; the reply's tensors are recorded in it */
    _Atomic uint32_t to;
    bool outlives_callee;         /* see gw_call_prepare; under the node's lock */
    _Atomic uint64_t span;        /* the one that last sent it, or 0 */
    gw_time started_at, deadline; /* the former is rough */
    bool is_unseen;               /* it only looks on at the job */
    uint8_t device;               /* its scope's, for the reply's tensors from a GPU */
    gw_buffer *landing; /* held: where a result's one large tensor of that size is to arrive */
    char function[GW_MAX_FUNCTION_NAME + 1];

    /* Under the node's lock until the latch is open, and then fixed. */
    gw_latch done;
    gw_cause cause; /* whoever is to finish it may set the span; else that is a handoff */
    GW_ARRAY(gw_task *) followers;
    gw_value *result; /* held */
    gw_error *error;  /* with neither of these, there was no memory for the error */
};

/* One that the scope owns, and settles when it ends. */
gw_future *gw_future_create(gw_scope *scope, gw_future_kind kind);

/* A future that has its result, or if that is NULL has the error. */
gw_future *gw_future_finished(gw_scope *scope, gw_value *result, const gw_error *error);

/* As gw_then with nothing to wait for but the continuations before it with the same turn, until
 * each has returned. A turn is above UINT32_MAX, since those below are the callers'. */
gw_future *gw_in_turn(gw_scope *scope, uint64_t turn, gw_continuation *next, void *data);

/* Fails the scope unless the future is there, and is one of its node's. */
bool gw_future_check(gw_scope *scope, const gw_future *future);

/* With the result, or if that is NULL the error. False if it had finished already. */
bool gw_future_finish(gw_future *future, gw_value *result, const gw_error *error);

/* Ends a span of kind GW_SPAN_WAIT, in which the future was waited for. */
void gw_future_end_wait(const gw_scope *scope, gw_span *span, const gw_future *future);

/* The rest need the node's lock. */
bool gw_future_finish_locked(gw_future *future, gw_value *result, const gw_error *error);

/* Enters it among the node's pending futures. Otherwise it gives the reason. */
bool gw_future_enter(gw_future *future, gw_error *error);

/* Fails the calls whose deadline has passed, those to nodes that are gone, and if this node is over
 * the promises too. */
void gw_fail_doomed_futures(gw_node *node);
