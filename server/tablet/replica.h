/* One server's place in a tablet's chain. No sockets, clocks or locks: tell it what happens, and
 * then send what gw_replica_next gives until that is nothing.
 *
 * The primary numbers the tablet's changes. Each passes down the chain, and word that the last
 * server has it passes back. So no server has a change that one before it lacks, and the first that
 * survives can take over. Messages of an earlier epoch are ignored, which fences off an old
 * primary's writes.
 *
 * A server that has had a change does not act as primary until GW_PROMISE has passed. So while a
 * change that was acknowledged is younger than GW_LEASE, its primary is the only one, and may read.
 */
#pragma once

#include "train/shard_map.h"

#define GW_PROMISE (150 * GW_MILLISECOND)
#define GW_LEASE (120 * GW_MILLISECOND) /* less, for clocks that run at different rates */

typedef struct gw_change {
    gw_value *content; /* held */
    gw_time made_at;   /* 0 unless this server made it, in this term */
} gw_change;

/* Start it as zeros with `self`. */
typedef struct gw_replica {
    uint32_t self;
    gw_chain chain;
    uint64_t last, sent, acked;  /* changes are numbered from 1 */
    GW_ARRAY(gw_change) unacked; /* those after `acked` */
    size_t unacked_weight;
    bool is_blank; /* it is a learner that has had nothing yet */
    bool owes_ack;
    gw_time promised_until, leased_until;
    gw_time resends_at, patience; /* 0 while all is well */
} gw_replica;

void gw_replica_clear(gw_replica *replica);

static inline bool gw_replica_is_primary(const gw_replica *replica)
{
    return replica->chain.count && replica->chain.servers[0] == replica->self;
}

static inline bool gw_replica_is_learner(const gw_replica *replica)
{
    const gw_chain *chain = &replica->chain;
    return chain->learning_since && chain->servers[chain->count - 1] == replica->self;
}

/* Whether it may make changes. A primary that has an heir lets its chain come to rest. */
static inline bool gw_replica_is_open(const gw_replica *replica)
{
    return gw_replica_is_primary(replica) && !replica->chain.heir;
}

/* For a chain of a later epoch. Returns whether the server must throw its copy away. */
bool gw_replica_adopt(gw_replica *replica, const gw_chain *chain);

/* While it is open. It takes its own hold. False when out of memory. */
bool gw_replica_append(gw_replica *replica, gw_value *content, gw_time now);

typedef struct gw_replica_message {
    uint32_t to, from, epoch;
    uint64_t index;    /* the change's number, or the last that is acknowledged */
    uint64_t base;     /* the last that its sender has had acknowledged */
    gw_value *content; /* borrowed; NULL for an acknowledgement */
} gw_replica_message;

/* Returns whether it has a change that is to be applied now. */
bool gw_replica_receive(gw_replica *replica, const gw_replica_message *message, gw_time now);
bool gw_replica_next(gw_replica *replica, gw_replica_message *message);

/* Has it send again what a server that was short of memory may have dropped. */
void gw_replica_tick(gw_replica *replica, gw_time now);

/* On the primary: whether an answer that follows that change may be given. */
bool gw_replica_may_answer(const gw_replica *replica, uint64_t index, gw_time now);
/* Likewise: whether what it read before now is sure to have had all that was acknowledged. */
bool gw_replica_has_lease(const gw_replica *replica, gw_time now);
