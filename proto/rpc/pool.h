/* A node's threads, which run its tasks, and drive the link when they have none. One is always kept
 * idle, so heartbeats never wait for a function.
 *
 * Waking a second thread would cost more than a quick task does, so one thread runs all of those
 * that are queued. It does so under a lease of the link, which bounds the harm of a wrong guess.
 *
 * All of this needs the node's lock, except gw_pool_init and gw_pool_stop. */
#pragma once

#include "proto/rpc/task.h"

#include <pthread.h>

enum { GW_MOST_THREADS = 1024 };

typedef STAILQ_HEAD(gw_task_queue, gw_task) gw_task_queue;

typedef struct gw_pool {
    bool has_started, is_stopping, is_short_of_threads;
    int epoll, wakeup;
    GW_ARRAY(pthread_t) threads;
    size_t busy;     /* threads inside a task */
    size_t running;  /* those of them that are not waiting for a future */
    size_t capacity; /* the most that run at once */
    gw_task_queue first, later;
    size_t queued;
    const gw_task *quick_task; /* the one that runs under a lease; it is only compared */
    gw_time served_at;         /* when the last function started */
} gw_pool;

void gw_pool_init(gw_pool *pool);
bool gw_pool_start(gw_node *node, gw_error *error);
/* Once the node is over: runs what is left, which fails, and ends the threads. */
void gw_pool_stop(gw_node *node);

void gw_pool_enqueue(gw_node *node, gw_task *task);
/* Has an idle thread look at the queues. */
void gw_pool_wake(gw_node *node);

/* Whether an idle thread could start a task now. */
bool gw_pool_has_work(gw_node *node);

/* The task that this thread is running for the node, if it is. It needs no lock. */
gw_task *gw_pool_current_task(const gw_node *node);

/* Drives the link, if nobody else does, until the latch opens or the deadline passes. With a
 * deadline of 0 it only looks. A task that
 * waits here does not count against the capacity. If `waiter` is a scope of that task's, its
 * interruption ends the wait too, with the reason in `error`. */
void gw_pool_await(gw_node *node, gw_latch *latch, gw_time deadline, const gw_scope *waiter,
                   gw_error *error);

/* Without the lock: waits so long in the same way, for what has no latch. Returns whether the scope
 * is still sound, which it is not once the node is over. */
bool gw_pool_pause(gw_scope *scope, int64_t milliseconds);
