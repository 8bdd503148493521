#include "server/rounds.h"

#include <limits.h>

gw_seat *gw_rounds_seat(const gw_rounds *rounds, uint32_t member)
{
    for (size_t i = 0; i < rounds->seats.count; i++) {
        if (rounds->seats.items[i].member == member)
            return &rounds->seats.items[i];
    }
    return NULL;
}

static bool holds_rounds_up(const gw_seat *seat)
{
    return seat->is_in || seat->pushes;
}

static void raise_to(int64_t *number, int64_t least)
{
    *number = *number > least ? *number : least;
}

/* Its clock has caught up, for one that comes back. */
static gw_seat *take_seat(gw_rounds *rounds, uint32_t member)
{
    if (!gw_rounds_seat(rounds, member) &&
        !GW_PUSH(rounds->seats, (gw_seat){.member = member, .rank = INT_MAX}))
        return NULL;
    gw_seat *seat = gw_rounds_seat(rounds, member);
    raise_to(&seat->clock, rounds->decided);
    return seat;
}

int64_t gw_rounds_join(gw_rounds *rounds, uint32_t member, int rank, int64_t least)
{
    gw_seat *seat = take_seat(rounds, member);
    if (!seat)
        return -1;
    seat->is_in = !seat->is_gone;
    seat->rank = rank;
    if (!seat->pushes)
        raise_to(&seat->clock, least);
    return seat->clock;
}

void gw_rounds_leave(gw_rounds *rounds, uint32_t member)
{
    gw_seat *seat = take_seat(rounds, member);
    if (seat)
        seat->is_in = false;
}

void gw_rounds_forget(gw_rounds *rounds, uint32_t member)
{
    gw_seat *seat = gw_rounds_seat(rounds, member);
    if (seat) {
        seat->is_in = false;
        seat->is_gone = true;
    }
}

gw_arrival gw_rounds_arrive(gw_rounds *rounds, gw_ticket *ticket)
{
    gw_seat *seat =
        ticket->round ? take_seat(rounds, ticket->member) : gw_rounds_seat(rounds, ticket->member);
    if (!seat)
        return GW_NO_SEAT;
    if (ticket->round && seat->pushes >= GW_MOST_WAITING_PUSHES)
        return GW_TOO_MANY;
    gw_ticket **end = &seat->waiting;
    while (*end)
        end = &(*end)->next;
    *end = ticket;
    ticket->next = NULL;
    seat->pushes += ticket->round != 0;
    return GW_QUEUED;
}

gw_ticket *gw_rounds_withdraw(gw_rounds *rounds, bool (*is_doomed)(const gw_ticket *, void *),
                              void *data)
{
    gw_ticket *chain = NULL;
    for (size_t i = 0; i < rounds->seats.count; i++) {
        gw_seat *seat = &rounds->seats.items[i];
        for (gw_ticket *ticket, **link = &seat->waiting; (ticket = *link);) {
            if (!seat->is_gone && !(is_doomed && is_doomed(ticket, data))) {
                link = &ticket->next;
                continue;
            }
            *link = ticket->next;
            ticket->next = chain;
            chain = ticket;
            seat->pushes -= ticket->round != 0;
        }
    }
    return chain;
}

bool gw_rounds_wait_for(const gw_rounds *rounds, const gw_seat *seat)
{
    return holds_rounds_up(seat) && seat->clock <= rounds->decided;
}

/* The slowest member sets the pace. With none left, all that was pushed is decided. */
static void decide(gw_rounds *rounds)
{
    int64_t slowest = INT64_MAX;
    int64_t fastest = rounds->open ? rounds->open->round : 0;
    for (size_t i = rounds->seats.count; i-- > 0;) {
        gw_seat *seat = &rounds->seats.items[i];
        if (!seat->is_busy && seat->waiting) /* its own numbers say which rounds it has missed */
            raise_to(&seat->clock, seat->waiting->round - 1);
        if (holds_rounds_up(seat) && seat->clock < slowest)
            slowest = seat->clock;
        raise_to(&fastest, seat->clock);
        if (seat->is_gone && !seat->is_busy && !seat->waiting)
            GW_REMOVE_AT(rounds->seats, i);
    }
    raise_to(&rounds->decided, slowest == INT64_MAX ? fastest : slowest);
    if (!rounds->open || rounds->open->round > rounds->decided)
        rounds->applied = rounds->decided;
}

gw_duty gw_rounds_next(gw_rounds *rounds)
{
    decide(rounds);
    if (rounds->applied < rounds->decided && !rounds->is_closing &&
        !(rounds->has_ceiling && rounds->open->round > rounds->ceiling)) {
        rounds->is_closing = true;
        return (gw_duty){GW_CLOSE, rounds->open};
    }
    for (size_t i = 0; i < rounds->seats.count; i++) {
        gw_seat *seat = &rounds->seats.items[i];
        gw_ticket *first = seat->is_busy ? NULL : seat->waiting;
        bool is_late = first && first->round && first->round <= seat->clock;
        if (!first || (!is_late && seat->clock - rounds->applied > rounds->staleness))
            continue;
        seat->waiting = first->next;
        seat->is_busy = !is_late;
        seat->pushes -= is_late;
        first->next = NULL;
        return (gw_duty){is_late ? GW_REFUSE : GW_SERVE, first};
    }
    return (gw_duty){GW_REST, NULL};
}

static bool goes_before(const gw_ticket *a, const gw_ticket *b)
{
    return a->rank != b->rank ? a->rank < b->rank : a->member < b->member;
}

void gw_rounds_mirror_push(gw_rounds *rounds, gw_ticket *ticket)
{
    gw_ticket **link = &rounds->open;
    while (*link && goes_before(*link, ticket))
        link = &(*link)->next;
    ticket->next = *link;
    *link = ticket;
}

bool gw_rounds_mirror_seat(gw_rounds *rounds, const gw_seat *seat)
{
    gw_seat *own = take_seat(rounds, seat->member);
    if (own)
        *own = seat->is_gone ? rounds->seats.items[--rounds->seats.count] : *seat;
    return own != NULL;
}

bool gw_rounds_served(gw_rounds *rounds, gw_ticket *ticket, bool took_effect)
{
    gw_seat *seat = gw_rounds_seat(rounds, ticket->member);
    seat->is_busy = false;
    if (!ticket->round)
        return false;
    seat->pushes--;
    seat->clock = ticket->round;
    seat->taken = took_effect ? ticket->round : seat->taken;
    if (!rounds->averages || !took_effect)
        return false;
    ticket->rank = seat->rank;
    gw_rounds_mirror_push(rounds, ticket);
    return true;
}

void gw_rounds_closed(gw_rounds *rounds, bool was_applied)
{
    rounds->is_closing = false;
    if (was_applied)
        rounds->open = NULL;
}

int64_t gw_rounds_reached(const gw_rounds *rounds)
{
    return rounds->open ? rounds->open->round - !rounds->is_closing : rounds->decided;
}

bool gw_rounds_are_at_ceiling(const gw_rounds *rounds)
{
    bool more_may_come = rounds->open != NULL;
    for (size_t i = 0; i < rounds->seats.count; i++)
        more_may_come |= holds_rounds_up(&rounds->seats.items[i]);
    return !rounds->is_closing && (!more_may_come || gw_rounds_reached(rounds) >= rounds->ceiling);
}

gw_ticket *gw_rounds_abandon(gw_rounds *rounds)
{
    if (rounds->is_closing)
        return NULL;
    gw_ticket *open = rounds->open;
    rounds->open = NULL;
    return open;
}
