/* The inside of a scope. Nodes and autograd contexts are only counted objects here. */
#pragma once

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/modes.h"

#include <gradwire/scope.h>
#include <pthread.h>

/* Names one thing in the whole job, for ever: the node that made it, and that node's count. Both
 * are 64 bits wide so that it has no padding and can be a key. */
typedef struct gw_id {
    uint64_t node, number;
} gw_id;

typedef struct gw_spans gw_spans;

typedef struct gw_scope_cleanup {
    void (*run)(gw_scope *scope, void *argument);
    void *argument;
} gw_scope_cleanup;

struct gw_scope {
    gw_node *node;   /* held; may be NULL */
    void *context;   /* the autograd context; held; may be NULL */
    gw_modes *modes; /* held; NULL for the usual ones */
    gw_spans *spans; /* the node's; NULL for work that no trace is to show */
    gw_time deadline;
    bool has_deadline;        /* otherwise each call gets the node's timeout */
    bool is_tasks_own;        /* it is the very scope that a function or a continuation was given */
    bool is_step, is_in_step; /* of training: itself, and itself or a scope around it */
    bool retains_graph;       /* it is a custom op's, in a backward pass that does */
    uint8_t device;           /* the gw_device for new tensors, unless the modes say meta */
    uint8_t traces;           /* those that want its work in particular */
    gw_id task;               /* the call or continuation that it works for; zeros for none */
    GW_ARRAY(void *) owned;
    GW_ARRAY(gw_scope_cleanup) at_end;
    gw_error error;
};

static inline bool gw_ok(const gw_scope *scope)
{
    return scope && scope->error.status == GW_OK;
}

/* A scope in the caller's memory, with no context or deadline. Pair with gw_scope_clear. */
void gw_scope_init(gw_scope *scope, gw_node *node, gw_spans *spans);

/* The same, with the parent's node, context, modes and deadline, and with its error if it has one.
 */
void gw_scope_init_child(gw_scope *scope, const gw_scope *parent);

/* Runs the scope's clean-ups and releases all that it holds. Its error stays readable. */
void gw_scope_clear(gw_scope *scope);

/* Clears a child, and hands its parent its error or else the result, which may be NULL. */
void *gw_scope_leave_child(gw_scope *child, gw_scope *parent, void *result);

/* For the library's own work on tensors, which is to be real, on the CPU and unrecorded whatever
 * the program has asked for. */
void gw_scope_make_plain(gw_scope *scope);

/* Takes over one hold on an object and returns it. A NULL object is taken as lack of memory. If
 * that is so, or the scope has failed, the result is NULL and the hold is released. */
void *gw_scope_own(gw_scope *scope, void *object);

/* A zeroed object that the scope owns. */
void *gw_scope_create(gw_scope *scope, size_t size, void (*destroy)(void *self));

/* Zeroed memory that lasts until the scope ends. */
void *gw_scope_allocate(gw_scope *scope, size_t count, size_t item_size);

/* Text that lasts until the scope ends. "" in a scope that has failed. */
const char *gw_scope_print(gw_scope *scope, const char *format, ...) GW_PRINTF(2, 3);

/* Has `run` called when the scope ends, latest first, before its objects are released. */
bool gw_scope_at_end(gw_scope *scope, void (*run)(gw_scope *, void *), void *argument);

/* Like gw_fail for lack of memory, but for a result of any pointer type. */
void *gw_scope_no_memory(gw_scope *scope);

/* Fails the scope with an error from elsewhere. Returns NULL. */
void *gw_scope_fail_with(gw_scope *scope, const gw_error *cause);
