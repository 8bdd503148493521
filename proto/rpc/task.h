/* Work for the node's threads: a request, a continuation, or a callback. A task waits, holding no
 * thread, for the futures that it follows and for whatever else has a hold on it. */
#pragma once

#include "base/histogram.h"
#include "base/spans.h"
#include "base/value.h"

#include <sys/queue.h>

typedef struct gw_task gw_task;
typedef struct gw_latch gw_latch;

typedef struct gw_task_type {
    /* Called once, even if the scope has failed. It may use gw_defer. */
    gw_value *(*work)(gw_task *task);
    /* Called once, with the result unless the scope has failed. May be NULL. */
    void (*finish)(gw_task *task, gw_value *result);
    /* Before the scope is cleared. May be NULL. */
    void (*destroy)(gw_task *task);
    bool goes_first; /* ahead of new requests, because it finishes work that has begun */
} gw_task_type;

typedef struct gw_timings {
    gw_histogram queued, ran;
} gw_timings;

/* How tasks of one kind have behaved, under the node's lock. */
typedef struct gw_pace {
    int slowness;        /* up with each slow run, and down with each quick one */
    gw_timings *timings; /* NULL until one has run */
    bool takes_turns;    /* with others, at a lock of the program's or on the process's one core */
} gw_pace;

struct gw_task {
    gw_object object;
    const gw_task_type *type;
    gw_pace *pace;          /* it outlives the task; NULL counts as slow */
    gw_time started_at;     /* by the pool; otherwise 0 */
    bool is_counted;        /* as work that closing and shutting down wait for */
    bool has_worked;        /* so it runs again only to finish */
    gw_cause cause;         /* of its next run, or of the one that is under way */
    uint64_t span;          /* of its work, once that has begun */
    gw_future *deferred_to; /* held */
    _Atomic gw_status interruption;
    atomic_bool has_given_up; /* gw_cancelled has told it of that */

    /* Under the node's lock. */
    size_t holds;
    GW_ARRAY(gw_future *) followed; /* held */
    bool is_parked, is_registered;
    gw_time parked_until;
    gw_latch *opens;   /* if set, the first future to finish opens it, and the task never runs */
    gw_latch *awaited; /* while its thread is blocked */
    uint64_t turn;
    gw_task *next_in_turn;
    LIST_ENTRY(gw_task) in_parked;
    STAILQ_ENTRY(gw_task) in_queue;

    gw_scope scope;
};

/* A zeroed struct that starts with a task, whose scope is a child of `parent`. It starts with one
 * hold, which is the caller's. NULL when out of memory. */
void *gw_task_create(const gw_scope *parent, const gw_task_type *type, size_t size);

/* Has closing and shutting down wait for it. */
void gw_task_count(gw_task *task);

/* Runs it on this thread, and releases it unless it defers. If it has `started_at`, returns when
 * the work was done. That is before the reply, whose sending may well cost the thread its core. */
gw_time gw_task_run(gw_task *task);

/* Undoes gw_defer in the task's own scope, and gives the future, or NULL if there was none. */
gw_future *gw_take_back_deferral(gw_scope *scope);

/* The rest need the node's lock. */

/* For what may be the last thing that it waits for. A new request's cause stays its message. */
static inline void gw_task_note_cause(gw_task *task, gw_cause cause)
{
    if (task->type->goes_first || task->has_worked)
        task->cause = cause;
}

/* Lets gw_task_find find it, by its scope's `task`. Without memory it just cannot be cancelled. */
void gw_task_register(gw_task *task);
gw_task *gw_task_find(const gw_node *node, gw_id id);

/* Adds a hold until the future finishes or the task's deadline passes. */
void gw_task_follow(gw_task *task, gw_future *future);
void gw_task_unfollow_all(gw_task *task);

/* Adds a hold until all earlier tasks of the same turn, which is not 0, have worked. */
void gw_task_take_turn(gw_task *task, uint64_t turn);

/* After the last, the task belongs to the pool. */
void gw_task_release_hold(gw_task *task);

/* Ends what it waits for and fails it: for a cancellation, a timeout, a lost peer or lack of
 * memory, or with GW_ERR_CLOSED for the node's fate. */
void gw_task_interrupt(gw_task *task, gw_status why);
/* All that follow futures and whose deadline is past `now`. */
void gw_interrupt_parked(gw_node *node, gw_time now, gw_status why);

/* Fails a scope as the task's interruption says, if it has had one. */
bool gw_task_explain(const gw_task *task, gw_error *error);
