/* Whose turn it is, for one part of a synchronous parameter or one of bounded staleness.
 *
 * It has no locks, clocks or messages. Tell it what happens, and then do what gw_rounds_next says
 * until that is nothing. Others may call it while a piece of that work is being done. */
#pragma once

#include "base/array.h"

#include <stdint.h>

/* A push or a pull, in the caller's memory. */
typedef struct gw_ticket {
    uint32_t member;
    int64_t round; /* of a push; 0 for a pull */
    int rank;      /* its member's, once it is in the open round */
    struct gw_ticket *next;
} gw_ticket;

typedef struct gw_seat {
    uint32_t member;
    int rank;
    int64_t clock; /* the last round that it has pushed or passed over */
    int64_t taken; /* the last whose push took effect */
    bool is_in, is_gone;
    bool is_busy;       /* one of its tickets is being served */
    size_t pushes;      /* that wait or are being served; rounds wait for those too */
    gw_ticket *waiting; /* in their order */
} gw_seat;

/* Start it as zeros with the first two. */
typedef struct gw_rounds {
    bool averages;
    int64_t staleness;
    GW_ARRAY(gw_seat) seats;
    int64_t decided; /* no more pushes can come for this round or those before it */
    int64_t applied; /* and the weights have all of these */
    gw_ticket *open; /* when it averages: the next round's pushes so far, by rank */
    bool is_closing;
    bool has_ceiling;
    int64_t ceiling; /* no round past it is closed */
} gw_rounds;

/* Makes it a member, and gives the round that its next push follows, which is at least `least`.
 * -1 when out of memory. */
int64_t gw_rounds_join(gw_rounds *rounds, uint32_t member, int rank, int64_t least);
void gw_rounds_leave(gw_rounds *rounds, uint32_t member);
/* NULL unless it has ever joined or left. */
gw_seat *gw_rounds_seat(const gw_rounds *rounds, uint32_t member);
/* Leaves for good. What it has in the open round still counts. */
void gw_rounds_forget(gw_rounds *rounds, uint32_t member);

enum { GW_MOST_WAITING_PUSHES = 64 }; /* of one member */

typedef enum gw_arrival { GW_QUEUED, GW_NO_SEAT, GW_TOO_MANY } gw_arrival;
gw_arrival gw_rounds_arrive(gw_rounds *rounds, gw_ticket *ticket);

/* Takes out the waiting tickets that are doomed or whose member is forgotten, and gives them as a
 * chain. `is_doomed` may be NULL. */
gw_ticket *gw_rounds_withdraw(gw_rounds *rounds, bool (*is_doomed)(const gw_ticket *, void *),
                              void *data);

/* Whether the next round is waiting for that one. */
bool gw_rounds_wait_for(const gw_rounds *rounds, const gw_seat *seat);

typedef struct gw_duty {
    enum {
        GW_REST,
        GW_SERVE,  /* answer the pull, or apply the push; if it averages, only accept that */
        GW_REFUSE, /* the push's round is over; the ticket is the caller's again */
        GW_CLOSE   /* apply the mean of this chain of pushes */
    } kind;
    gw_ticket *tickets;
} gw_duty;

gw_duty gw_rounds_next(gw_rounds *rounds);

/* After GW_SERVE. A push that did not take effect passes its round over. Returns whether the ticket
 * stays, to come back in a GW_CLOSE. */
bool gw_rounds_served(gw_rounds *rounds, gw_ticket *ticket, bool took_effect);
/* After GW_CLOSE. The chain is then the caller's if it was applied, and otherwise comes again. */
void gw_rounds_closed(gw_rounds *rounds, bool was_applied);

/* When it averages: the last round that is in the weights, or is being put there. */
int64_t gw_rounds_reached(const gw_rounds *rounds);
/* Whether the weights have all rounds up to the ceiling that they will ever get. */
bool gw_rounds_are_at_ceiling(const gw_rounds *rounds);

/* A copy of the rounds takes no decisions, and is told these. Nothing waits in it. */
/* False when out of memory. */
bool gw_rounds_mirror_seat(gw_rounds *rounds, const gw_seat *seat);
void gw_rounds_mirror_push(gw_rounds *rounds, gw_ticket *ticket);

/* Takes out the open round's chain, unless that is being applied. */
gw_ticket *gw_rounds_abandon(gw_rounds *rounds);
