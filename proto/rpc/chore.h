/* Upkeep that may block, and that must not wait for the pool, which a program's functions can fill.
 * A chore has a thread of its own from the first time that it is due. Thread-safe. */
#pragma once

#include "base/scope.h"

/* Runs in a fresh scope. Returns when it is next due, or GW_NEVER. If the scope has failed, that is
 * at the next tick at the latest. */
typedef gw_time gw_chore_work(gw_scope *scope, void *data);

typedef struct gw_chore {
    gw_node *node;
    gw_chore_work *work;
    void *data;
    pthread_mutex_t lock;
    pthread_cond_t poked;
    pthread_t thread;
    bool has_thread, is_due, has_ended;
    struct gw_chore *next;
} gw_chore;

/* For zeros in a service's state, before the node starts. */
void gw_chore_attach(gw_node *node, gw_chore *chore, gw_chore_work *work, void *data);

/* Has it run soon, and once more if it is running. */
void gw_chore_poke(gw_chore *chore);

/* Once the node is over: waits for each one's last run. */
void gw_chores_end(gw_node *node);
