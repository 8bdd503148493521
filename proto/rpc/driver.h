/* Who reads the link. There is no thread just for that, since waking one costs more than a small
 * call: a caller that waits reads its own reply, and an idle thread that reads a request runs it.
 *
 * When nobody drives, the link is either armed, and its next event wakes an idle thread, or leased
 * to a thread that expects to be back soon. A lease saves the system calls of arming, and lets
 * small messages share a frame. An idle thread takes over one that has lasted a millisecond.
 *
 * All of this needs the node's lock, and lets go of it while it waits. */
#pragma once

#include "proto/rpc/task.h"

#include <pthread.h>

/* Something that threads wait for. It can be read without the lock. */
struct gw_latch {
    atomic_bool is_open;
    unsigned sleepers;
    pthread_cond_t changed;
};

typedef struct gw_driver {
    atomic_bool is_present;
    pthread_t thread;
    const gw_latch *awaits; /* NULL for an idle thread */
    bool is_armed, timer_is_set;
    int timer;
    gw_time leased_at, called_at;
    gw_time wanted_since;      /* when it saw that others wait for the lock, or 0 */
    unsigned burst;            /* calls in quick succession, with the link armed */
    size_t spinners, sleepers; /* the threads that wait while another drives */
} gw_driver;

/* Has the pool's epoll report the link and the lease's timer. False with an errno. */
bool gw_driver_start(gw_node *node);
void gw_driver_stop(gw_node *node);

bool gw_driver_is_this_thread(const gw_driver *driver);

/* It acts only while nobody drives. */
void gw_driver_arm(gw_node *node);
/* Starts or renews the lease: of the link if nobody watches it, and of the pool's quick task.
 * `prompt_pushes` is as for gw_link_hold. */
void gw_driver_lease(gw_node *node, gw_time now, unsigned prompt_pushes);

/* For a thread that has run tasks for so long, renewing its lease: whether to drive first. */
bool gw_driver_is_overdue(const gw_node *node, gw_time absence);

/* A driver that sends to a quick receiver never has to wait, and so would keep the node's lock for
 * the whole transfer. It asks this between packets, and gives way if so. */
bool gw_driver_starves_others(gw_node *node);
void gw_driver_give_way(gw_node *node);

/* A request has been sent. A burst of them gets a lease to be batched under, if it has none. */
void gw_driver_note_call(gw_node *node);

/* For an idle thread that the pool's epoll has woken with this subject: whether to drive. */
bool gw_driver_is_called_for(gw_node *node, const void *subject);

/* For an idle thread, if nobody drives: drives until all is quiet, or until there is a task to run.
 * Then it returns true, and the caller must arm or lease the link. `lingers` says that more is
 * likely to come. */
bool gw_drive_for_work(gw_node *node, bool lingers);

/* Until the latch opens, the task is interrupted if there is one, or the deadline passes. */
void gw_drive_or_wait(gw_node *node, gw_latch *latch, const gw_task *interruptible,
                      gw_time deadline);

void gw_latch_open(gw_node *node, gw_latch *latch);
/* Has its waiters look again. */
void gw_latch_stir(gw_node *node, gw_latch *latch);
