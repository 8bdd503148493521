#include "server/mirror.h"

#include "server/ordering.h"

#include <limits.h>

enum { DECIDED, MEMBER, RANK, CLOCK, TAKEN, IS_IN, IS_GONE };

void gw_note_seat(gw_part *part, const gw_seat *seat)
{
    if (seat)
        GW_NOTE(part, GW_EFFECT_SEAT,
                GW_ARGS([DECIDED] = gw_int(notes, part->rounds.decided),
                        [MEMBER] = gw_int(notes, seat->member), [RANK] = gw_int(notes, seat->rank),
                        [CLOCK] = gw_int(notes, seat->clock), [TAKEN] = gw_int(notes, seat->taken),
                        [IS_IN] = gw_bool(notes, seat->is_in),
                        [IS_GONE] = gw_bool(notes, seat->is_gone)));
}

void gw_note_member(gw_part *part, uint32_t member)
{
    if (part->journal)
        gw_note_seat(part, gw_rounds_seat(&part->rounds, member));
}

void gw_note_accepted(gw_part *part, const gw_ticket *push)
{
    GW_NOTE(part, GW_EFFECT_ACCEPT,
            GW_ARGS(gw_int(notes, push->member), gw_int(notes, push->rank),
                    gw_int(notes, push->round), ((const gw_round_errand *)push)->payload));
}

/* A copy learns from this alone that the part has had its first members. */
void gw_note_first_members(gw_part *part)
{
    GW_EACH_OF (const gw_seat, seat, part->rounds.seats)
        gw_note_seat(part, seat);
    if (part->has_had_members)
        GW_NOTE(part, GW_EFFECT_SEAT, GW_ARGS(gw_int(notes, part->rounds.decided)));
}

void gw_note_rounds(gw_part *part)
{
    pthread_mutex_lock(&part->rounds_lock);
    gw_note_first_members(part);
    for (const gw_ticket *push = part->rounds.open; push; push = push->next)
        gw_note_accepted(part, push);
    pthread_mutex_unlock(&part->rounds_lock);
}

static int64_t round_in(gw_scope *scope, gw_args details, size_t index)
{
    return gw_int_arg(scope, details, index, 0, GW_LAST_ROUND);
}

static void mirror_seat(gw_scope *scope, gw_part *part, gw_args details)
{
    if (details.count <= MEMBER) {
        part->has_had_members = true;
        return;
    }
    gw_seat seat = {.member = (uint32_t)gw_int_arg(scope, details, MEMBER, 1, UINT32_MAX),
                    .rank = (int)gw_int_arg(scope, details, RANK, 0, INT_MAX),
                    .clock = round_in(scope, details, CLOCK),
                    .taken = round_in(scope, details, TAKEN),
                    .is_in = gw_as_bool(scope, gw_arg(scope, details, IS_IN)),
                    .is_gone = gw_as_bool(scope, gw_arg(scope, details, IS_GONE))};
    if (gw_ok(scope) && !gw_rounds_mirror_seat(&part->rounds, &seat))
        gw_scope_no_memory(scope);
}

static void mirror_push(gw_scope *scope, gw_part *part, gw_args details)
{
    gw_ticket ticket = {.member = (uint32_t)gw_int_arg(scope, details, 0, 1, UINT32_MAX),
                        .rank = (int)gw_int_arg(scope, details, 1, 0, INT_MAX),
                        .round = round_in(scope, details, 2)};
    gw_value *gradient = gw_part_check_form(scope, part, gw_arg(scope, details, 3));
    gw_round_errand *push = gradient ? malloc(sizeof *push) : NULL;
    if (!push) {
        gw_scope_no_memory(scope);
        return;
    }
    *push = (gw_round_errand){.ticket = ticket, .payload = gw_keep(gradient)};
    pthread_mutex_lock(&part->rounds_lock);
    gw_rounds_mirror_push(&part->rounds, &push->ticket);
    pthread_mutex_unlock(&part->rounds_lock);
}

void gw_mirror_rounds(gw_scope *scope, gw_part *part, gw_effect kind, gw_args details)
{
    if (kind == GW_EFFECT_ACCEPT) {
        mirror_push(scope, part, details);
        return;
    }
    int64_t decided = round_in(scope, details, DECIDED);
    if (!gw_ok(scope) ||
        (kind == GW_EFFECT_CLOSE && !gw_close_round(scope, part, part->rounds.open)))
        return;
    scope->error.status = GW_OK; /* the primary went on after the same trouble */
    pthread_mutex_lock(&part->rounds_lock);
    part->rounds.decided = decided > part->rounds.decided ? decided : part->rounds.decided;
    gw_ticket *closed = kind == GW_EFFECT_CLOSE ? gw_rounds_abandon(&part->rounds) : NULL;
    if (kind == GW_EFFECT_SEAT)
        mirror_seat(scope, part, details);
    part->has_new_members = true;
    pthread_mutex_unlock(&part->rounds_lock);
    gw_free_errands(closed, NULL);
}
