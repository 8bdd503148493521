/* A server's copy of one tablet: its parts, and its place in the chain. Thread-safe.
 *
 * The journal's lock comes before the tablet's own, which is held only briefly. */
#pragma once

#include "proto/rpc/future.h"
#include "proto/rpc/request.h"
#include "server/registry.h"
#include "server/tablet/replica.h"
#include "server/tablet/writers.h"

/* An answer that waits for a change to be acknowledged. */
typedef struct gw_held_answer {
    uint64_t index;
    gw_request *request; /* held; its scope has any error */
    gw_future *promise;  /* held, in place of that, for a continuation */
    gw_value *result;    /* held; NULL after an error */
    gw_error *error;     /* a continuation's */
} gw_held_answer;

/* How far the primary has got with a learner's copy. Only its upkeep touches this. */
typedef struct gw_lesson {
    uint32_t term, since; /* of the chain that it is for; zeros for none */
    gw_scope scope;       /* holds the parts */
    gw_part_list parts;   /* as they were at the start */
    size_t part, piece;   /* the next to go; piece 0 is all but a table's rows */
    uint64_t awaited;     /* the change that has the last that went */
} gw_lesson;

typedef struct gw_tablet {
    gw_journal journal;
    gw_node *node;
    gw_chore *upkeep;
    uint32_t number;
    gw_registry registry;
    gw_writers writers; /* under the journal's lock */
    bool is_retired;    /* likewise */

    gw_lesson lesson;
    uint32_t reported_epoch; /* likewise the upkeep's */
    gw_time reports_again_at;

    pthread_mutex_t lock;
    gw_replica replica; /* its chain changes only under both locks */
    GW_ARRAY(gw_held_answer) answers;
} gw_tablet;

/* For zeros. */
void gw_tablet_init(gw_tablet *tablet, gw_node *node, gw_holdings *all, gw_chore *upkeep,
                    uint32_t number);
/* Once the node's threads have ended. Its parts are the holdings' to free. */
void gw_tablet_clear(gw_tablet *tablet);

/* These need the journal's lock. */

/* One that is not later than its own is ignored. */
void gw_tablet_adopt(gw_tablet *tablet, const gw_chain *chain);
/* For a node that closes: fails all that waits here or comes later, for its callers to send to the
 * next primary. It still serves as a copy. */
void gw_tablet_retire(gw_tablet *tablet);
void gw_explain_not_primary(gw_error *error, const gw_tablet *tablet);

void gw_tablet_note_deed(gw_tablet *tablet, gw_deed deed);

/* Sends the effects that were noted, even if there are none, and gives the change's number. A
 * `lesson` that is not 0 makes it a change for that learner alone. */
uint64_t gw_tablet_commit(gw_tablet *tablet, uint32_t lesson);

/* For the end of a function or a continuation, with the scope that it was given. Commits, and holds
 * the result or the error back until the chain has that, or with `follows_all` all before it. The
 * scope may be another thread's afterwards. */
gw_value *gw_tablet_answer(gw_scope *scope, gw_tablet *tablet, gw_value *result, bool follows_all);

/* A change, which the caller is then to bring about if this says so. */
bool gw_tablet_receive(gw_tablet *tablet, const gw_replica_message *message);

/* These do not. */

void gw_tablet_hear_ack(gw_tablet *tablet, const gw_replica_message *message);
/* Returns when it next has to. */
gw_time gw_tablet_tick(gw_tablet *tablet);

/* A copy that cannot keep in step must not be trusted, and only a death says so for certain. */
void gw_tablet_give_up(gw_tablet *tablet, const gw_error *why);
