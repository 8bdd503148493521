/* The inside of a node, and how the layers above attach themselves to one.
 *
 * One mutex guards the node. A service may take it while holding a lock of its own, never the other
 * way round, and no value is released under it, because releasing a reference sends a message. */
#pragma once

#include "base/dict.h"
#include "base/histogram.h"
#include "proto/link/transport.h"
#include "proto/rpc/admission.h"
#include "proto/rpc/chore.h"
#include "proto/rpc/driver.h"
#include "proto/rpc/history.h"
#include "proto/rpc/members.h"
#include "proto/rpc/pool.h"
#include "proto/wire/message.h"

typedef struct gw_report gw_report;

/* A part of the node that an upper layer provides. Its hooks, which may be NULL, run without the
 * node's lock, and the first four on the thread that drives the link, so they must not wait. */
typedef struct gw_service {
    size_t size; /* of its state, which starts as zeros and lasts as long as the node's memory */
    void (*on_tick)(gw_node *node, void *state);
    void (*on_unreachable)(gw_node *node, void *state, uint32_t peer, const gw_error *reason);
    void (*on_gone)(gw_node *node, void *state, uint32_t peer);
    /* On the head this is before the newcomer learns that it is in. */
    void (*on_joined)(gw_node *node, void *state, const gw_member *member);
    /* This node has become the head, and the members have been told. */
    void (*on_promoted)(gw_node *node, void *state);
    /* On the program's thread, which may wait: the node has begun to shut down gracefully. */
    void (*on_shutdown)(gw_scope *scope, void *state);
    /* Releases all that it holds. The node's threads have ended. */
    void (*on_close)(gw_node *node, void *state, gw_error *error);
    /* Frees what the program's scopes, which may outlive the node, could still have touched. */
    void (*on_free)(void *state);
    /* Reports to "gw.counters" through gw_add_counter. */
    void (*count)(gw_node *node, void *state, gw_row *counters);
    /* Adds to "gw.status", without waiting. */
    void (*report)(gw_node *node, void *state, gw_report *report);
} gw_service;

void gw_add_counter(gw_row *counters, const char *name, size_t number);

/* How an autograd context follows calls. */
typedef struct gw_context_hooks {
    /* The id for a request to `to` from a scope that has a context. */
    gw_id (*leaving)(gw_scope *scope, uint32_t to);
    /* Gives a request's scope its context, before the arguments are read. */
    void (*arriving)(gw_scope *scope, uint32_t from, gw_id id);
} gw_context_hooks;

/* Where a result goes that stays on the callee. */
typedef struct gw_keeper_hooks {
    /* Makes its place, in the order of the channel. Returns a hold on that, or fails the scope. */
    void *(*expect)(gw_scope *scope, gw_id id);
    /* Called once for each place, with the result or an error that is set. */
    void (*keep)(void *place, gw_value *result, const gw_error *error);
} gw_keeper_hooks;

typedef enum gw_node_stage {
    GW_NODE_NEW,
    GW_NODE_RUNNING,
    GW_NODE_CLOSING, /* it refuses new work, but can still make calls */
    GW_NODE_OVER     /* for the reason in `fate` */
} gw_node_stage;

typedef struct gw_attached_service {
    const gw_service *service;
    void *state;
} gw_attached_service;

struct gw_node {
    gw_object object;

    /* Fixed once the node's threads have started. */
    gw_settings settings;
    gw_address_text address;
    gw_time opened_at;
    gw_codec codec;
    gw_context_hooks context_hooks;
    gw_keeper_hooks keeper_hooks;
    GW_ARRAY(gw_attached_service) services;
    gw_chore *chores;

    gw_logger log;
    gw_spans spans;
    _Atomic uint64_t last_call;
    _Atomic int64_t steps_begun;
    atomic_size_t failed_requests;
    _Atomic uint64_t tasks_begun, tasks_ended; /* of those that count as work */
    _Atomic uint32_t id;                       /* 0 until the head gives one */
    _Atomic uint32_t head;                     /* the node that keeps the store */
    _Atomic(const gw_member *) self;           /* NULL until the node has joined */

    pthread_mutex_t lock;
    pthread_cond_t changed; /* the members, the stage, or how much work is outstanding */
    gw_node_stage stage;
    gw_error fate;
    gw_link *link;
    gw_transport *transport;
    gw_pool pool;
    gw_driver driver;
    gw_members members;
    gw_dict functions; /* by name */
    gw_dict pending;   /* unfinished futures, by number */
    gw_dict tasks;     /* those that can be cancelled, by id */
    gw_dict turns;     /* the last task of each */
    gw_dict arrivals;  /* by sender and transfer */
    LIST_HEAD(, gw_task) parked;
    gw_admission admission;
    gw_call_history history;
    gw_histogram step_times;
    size_t round_trips; /* replies from other nodes */
    size_t visitors;    /* threads that are delivering a message from this node to itself */
};

/* Binds the port. Nothing is served until gw_node_start. */
gw_node *gw_node_open(const gw_settings *settings, gw_error *error);

/* Returns the service's state. Only before gw_node_start. */
void *gw_node_attach(gw_node *node, const gw_service *service, gw_error *error);
/* NULL if it is not attached. */
void *gw_node_service(const gw_node *node, const gw_service *service);

/* Lets the node call itself. False if that was done before. */
bool gw_node_begin(gw_node *node, gw_error *error);
bool gw_node_start(gw_node *node, gw_error *error);

/* Fails all calls to a peer, now and later, and tells the services. */
void gw_node_lose_peer(gw_node *node, uint32_t peer, const char *why);
/* The same for every peer, and for good. Only the first fate counts. */
void gw_node_end(gw_node *node, const gw_error *fate);

/* Refuses new requests, and waits a while for those that it has. */
void gw_node_stop_serving(gw_node *node);
/* Waits a while for peers to acknowledge all that was sent. */
void gw_node_drain(gw_node *node);
/* Ends the threads and the services, and releases the caller's hold. */
void gw_node_destroy(gw_node *node, gw_error *error);

/* With the lock held: false, with the reason, if nothing can be sent to that node any more. */
bool gw_node_can_reach_locked(gw_node *node, uint32_t to, gw_error *error);

static inline bool gw_node_is_head(const gw_node *node)
{
    return node->id == node->head;
}

/* Whether none of the tasks that count as work is left. */
static inline bool gw_node_is_idle(const gw_node *node)
{
    uint64_t ended = node->tasks_ended; /* first, so that a task in between is not missed */
    return ended == node->tasks_begun;
}

static inline void gw_scope_init_on(gw_scope *scope, gw_node *node)
{
    gw_scope_init(scope, node, &node->spans);
}

/* The same for work that is no part of any trace. */
static inline void gw_scope_init_unseen(gw_scope *scope, gw_node *node)
{
    gw_scope_init(scope, node, NULL);
}

/* For a scope in which the program's code is to run. The node may be NULL. */
static inline void gw_scope_take_node_device(gw_scope *scope)
{
    scope->device = (uint8_t)(scope->node ? scope->node->settings.device : GW_DEVICE_CPU);
}

/* NULL, with an error in the scope, if it has failed or was begun without a node. */
gw_node *gw_node_of(gw_scope *scope);
