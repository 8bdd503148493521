/* A simulated job with replicas. Its servers run the real chain and the real record of writers, and
 * its store the real plan. Channels are taken as sound, since the other simulation shows that.
 *
 * It is harsher than life: nobody shuns a server that was declared dead, and that may run on. */
#pragma once

#include "server/tablet/replica.h"
#include "tests/sim/world.h"

enum { STORE = 0, WORKERS = 3, FIRST_SERVER = WORKERS + 1, NODES = FIRST_SERVER + 16 };
enum { TABLETS = 4, CELLS = 3, MOST_PUSHES = 256 };

typedef struct push_set {
    uint64_t bits[MOST_PUSHES / 64];
} push_set;

static inline bool has_push(const push_set *set, uint32_t push)
{
    return set->bits[push / 64] >> push % 64 & 1;
}

static inline void add_push(push_set *set, uint32_t push)
{
    set->bits[push / 64] |= UINT64_C(1) << push % 64;
}

/* A piece of a tablet. */
typedef struct cell {
    push_set pushes;
    uint64_t history;            /* a hash of their order */
    int64_t latest[WORKERS + 1]; /* each writer's last call */
} cell;

typedef struct call {
    int64_t sequence, floor;
    bool is_push;
    uint32_t push, cell;
} call;

typedef struct letter {
    enum { CALL, ANSWER, CHAIN, MAP, READY } kind;
    uint32_t from, to, tablet;
    gw_chain chain;
    call call;
    push_set seen;              /* a pull's answer */
    gw_replica_message message; /* it holds its content */
    gw_chain chains[TABLETS];   /* a map */
    struct letter *next;
} letter;

/* post.c */
void post_begin(void);
void post(letter sent);
/* What a node that crashes has sent may not all arrive. */
void post_crash(uint32_t node);
void post_pause(uint32_t node, uint32_t milliseconds);
void post_cut(uint32_t a, uint32_t b, uint32_t milliseconds);
bool is_crashed(uint32_t node);
bool is_awake(uint32_t node);
void post_end(void);

/* servers.c */
void server_begin(uint32_t id);
void server_hear(const letter *come);
void server_tick(uint32_t id);
const cell *server_cells(uint32_t id, uint32_t tablet);
void servers_end(void);

/* workers.c */
void workers_begin(void);
void worker_act(uint32_t id);
void worker_hear(const letter *come);
bool are_workers_answered(void);
/* Of the tablet's latest generation. */
const push_set *acknowledged_in(uint32_t tablet, uint32_t generation, uint32_t which_cell);

/* run.c */
void store_hear(const letter *come);
/* Between any two things that a server does, something may befall it. */
void tempt_fate(uint32_t server);
