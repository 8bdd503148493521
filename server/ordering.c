#include "server/ordering.h"

#include "base/log.h"
#include "server/mirror.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

/* This node gives up so long before a waiter would, because only it knows who is missing. */
enum { HEAD_START_MS = 2 * GW_TICK_MS };

void gw_free_errands(gw_ticket *chain, const gw_error *error)
{
    for (gw_ticket *next; chain; chain = next) {
        gw_round_errand *each = (gw_round_errand *)chain;
        next = chain->next;
        if (error)
            gw_future_finish(each->promise, NULL, error);
        gw_object_release(each->promise);
        gw_release(each->payload);
        free(each);
    }
}

/* Returns whether it took effect. */
static bool serve(gw_scope *scope, gw_part *part, gw_round_errand *asked)
{
    gw_value *result = gw_nil(scope);
    if (asked->promise->done.is_open)
        return false;
    if (!asked->ticket.round)
        result = gw_part_read(scope, part, asked->ticket.member, asked->payload, asked->reading);
    else if (!part->rounds.averages)
        gw_part_apply(scope, part, asked->payload);
    gw_error_locate(&scope->error, "%s", part->title);
    gw_future_finish(asked->promise, gw_ok(scope) ? result : NULL, &scope->error);
    return gw_ok(scope);
}

bool gw_close_round(gw_scope *scope, gw_part *part, const gw_ticket *pushes)
{
    gw_row gradients = {.scope = scope};
    size_t members = 0;
    for (; pushes; pushes = pushes->next, members++) {
        if (((const gw_round_errand *)pushes)->payload->kind != GW_NIL)
            gw_row_add(&gradients, ((const gw_round_errand *)pushes)->payload);
    }
    gw_value *mean =
        gradients.count && gw_ok(scope)
            ? part->type->average(scope, part, gw_row_args(&gradients), 1 / (double)members)
            : NULL;
    if (!gw_part_apply(scope, part, mean) && scope->error.status == GW_ERR_NO_MEMORY)
        return false;
    if (!gw_ok(scope))
        gw_log_at(&scope->node->log, GW_LOG_WARNING, "a round of %s was not applied whole: %s",
                  part->title, scope->error.text);
    return true;
}

/* With the lock held, of which it lets go meanwhile. False if the duty must be tried again later.
 */
static bool perform(gw_scope *scope, gw_part *part, gw_duty duty, gw_ticket **done_with)
{
    pthread_mutex_unlock(&part->rounds_lock);
    bool worked = true;
    if (duty.kind == GW_REFUSE)
        gw_complete_with_error(((gw_round_errand *)duty.tickets)->promise, GW_ERR_INVALID,
                               "%s: a push for round %" PRId64 " came after that was over",
                               part->title, duty.tickets->round);
    else
        worked = duty.kind == GW_SERVE ? serve(scope, part, (gw_round_errand *)duty.tickets)
                                       : gw_close_round(scope, part, duty.tickets);
    pthread_mutex_lock(&part->rounds_lock);
    bool stays = duty.kind == GW_SERVE && gw_rounds_served(&part->rounds, duty.tickets, worked);
    if (duty.kind == GW_SERVE && duty.tickets->round)
        gw_note_member(part, duty.tickets->member);
    if (stays)
        gw_note_accepted(part, duty.tickets);
    if (duty.kind == GW_CLOSE) {
        gw_rounds_closed(&part->rounds, worked);
        stays = !worked;
    }
    if (duty.kind == GW_CLOSE && worked)
        GW_NOTE(part, GW_EFFECT_CLOSE, GW_ARGS(gw_int(notes, part->rounds.decided)));
    *done_with = stays ? NULL : duty.tickets;
    return worked || duty.kind != GW_CLOSE;
}

void gw_order_advance(gw_node *node, gw_part *part)
{
    for (bool goes_on = true; goes_on;) {
        gw_scope scope;
        gw_scope_init_on(&scope, node);
        gw_ticket *done_with = NULL;
        pthread_mutex_lock(&part->rounds_lock);
        gw_duty duty = part->is_deleted ? (gw_duty){0} : gw_rounds_next(&part->rounds);
        goes_on = duty.kind != GW_REST && perform(&scope, part, duty, &done_with);
        gw_ticket *abandoned = part->is_deleted ? gw_rounds_abandon(&part->rounds) : NULL;
        pthread_mutex_unlock(&part->rounds_lock);
        gw_free_errands(done_with, NULL);
        gw_free_errands(abandoned, NULL);
        gw_scope_clear(&scope);
    }
}

static void explain_deletion(const gw_part *part, gw_error *error)
{
    gw_error_set(error, GW_ERR_NOT_FOUND, "the parameter %s has been deleted", part->title);
}

static gw_future *submit(gw_scope *scope, gw_part *part, gw_round_errand given)
{
    given.promise = gw_promise(scope);
    gw_round_errand *asked = given.promise ? malloc(sizeof *asked) : NULL;
    if (!asked)
        return gw_scope_no_memory(scope);
    *asked = given;
    asked->deadline = scope->deadline;
    gw_object_retain(asked->promise);
    gw_keep(asked->payload);
    pthread_mutex_lock(&part->rounds_lock);
    if (part->is_deleted)
        explain_deletion(part, &scope->error);
    gw_arrival arrival =
        gw_ok(scope) ? gw_rounds_arrive(&part->rounds, &asked->ticket) : GW_NO_SEAT;
    pthread_mutex_unlock(&part->rounds_lock);
    if (arrival == GW_QUEUED) {
        gw_order_advance(scope->node, part);
        return given.promise;
    }
    if (arrival == GW_TOO_MANY)
        gw_fail(scope, GW_ERR_LIMIT, "%s has %d pushes of this member waiting for their rounds",
                part->title, GW_MOST_WAITING_PUSHES);
    else if (given.ticket.round)
        gw_scope_no_memory(scope);
    else if (gw_ok(scope)) /* one that has never been a member has nothing to wait for */
        serve(scope, part, asked);
    gw_free_errands(&asked->ticket, NULL);
    return gw_ok(scope) ? given.promise : NULL;
}

gw_future *gw_order_push(gw_scope *scope, gw_part *part, uint32_t member, int64_t round,
                         gw_value *gradient)
{
    return submit(
        scope, part,
        (gw_round_errand){.ticket = {.member = member, .round = round}, .payload = gradient});
}

gw_future *gw_order_pull(gw_scope *scope, gw_part *part, uint32_t member, gw_value *keys,
                         gw_reading reading)
{
    return submit(
        scope, part,
        (gw_round_errand){.ticket = {.member = member}, .payload = keys, .reading = reading});
}

bool gw_order_has_taken(gw_part *part, uint32_t member, int64_t round)
{
    pthread_mutex_lock(&part->rounds_lock);
    const gw_seat *seat = gw_rounds_seat(&part->rounds, member);
    bool has_taken = seat && round <= seat->taken;
    pthread_mutex_unlock(&part->rounds_lock);
    return has_taken;
}

int64_t gw_order_seat(gw_scope *scope, gw_part *part, uint32_t member, int rank, int64_t least)
{
    if (!gw_ok(scope) || gw_node_is_gone(scope->node, member))
        return 0;
    pthread_mutex_lock(&part->rounds_lock);
    int64_t clock = gw_rounds_join(&part->rounds, member, rank, least);
    gw_note_member(part, member);
    part->has_new_members = true;
    pthread_mutex_unlock(&part->rounds_lock);
    if (clock < 0)
        gw_scope_no_memory(scope);
    return clock;
}

void gw_order_unseat(gw_part *part, uint32_t member)
{
    pthread_mutex_lock(&part->rounds_lock);
    gw_rounds_leave(&part->rounds, member);
    gw_note_member(part, member);
    pthread_mutex_unlock(&part->rounds_lock);
}

void gw_order_seat_first(gw_scope *scope, gw_part *part, gw_args members)
{
    pthread_mutex_lock(&part->rounds_lock);
    for (size_t i = 0; i < members.count && !part->has_had_members; i += 2) {
        uint32_t member = (uint32_t)gw_int_arg(scope, members, i, 1, UINT32_MAX);
        int rank = (int)gw_int_arg(scope, members, i + 1, 0, INT_MAX);
        if (gw_ok(scope) && !gw_rounds_seat(&part->rounds, member) &&
            gw_rounds_join(&part->rounds, member, rank, 0) < 0)
            gw_scope_no_memory(scope);
    }
    part->has_had_members |= gw_ok(scope);
    gw_note_first_members(part);
    part->has_new_members = true;
    pthread_mutex_unlock(&part->rounds_lock);
}

int64_t gw_order_hold(gw_part *part)
{
    pthread_mutex_lock(&part->rounds_lock);
    int64_t reached = part->rounds.ceiling = gw_rounds_reached(&part->rounds);
    part->rounds.has_ceiling = true;
    pthread_mutex_unlock(&part->rounds_lock);
    return reached;
}

void gw_order_allow(gw_part *part, int64_t round)
{
    pthread_mutex_lock(&part->rounds_lock);
    part->rounds.ceiling = round;
    pthread_mutex_unlock(&part->rounds_lock);
}

bool gw_order_is_at_rest(gw_part *part)
{
    pthread_mutex_lock(&part->rounds_lock);
    bool is_at_rest = !gw_part_is_primary(part) || gw_rounds_are_at_ceiling(&part->rounds);
    pthread_mutex_unlock(&part->rounds_lock);
    return is_at_rest;
}

static bool is_due(const gw_ticket *ticket, void *limit)
{
    const gw_round_errand *asked = (const gw_round_errand *)ticket;
    return asked->deadline <= *(gw_time *)limit || asked->promise->done.is_open;
}

/* With the lock held. */
static void explain_wait(gw_node *node, const gw_part *part, gw_error *error)
{
    const gw_rounds *rounds = &part->rounds;
    char names[300] = "";
    for (size_t i = 0, length = 0; i < rounds->seats.count && length < sizeof names; i++) {
        if (gw_rounds_wait_for(rounds, &rounds->seats.items[i]))
            length +=
                (size_t)snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "",
                                 gw_node_name_of(node, rounds->seats.items[i].member));
    }
    if (*names)
        gw_error_set(error, GW_ERR_TIMEOUT,
                     "%s: the deadline came before %s pushed round %" PRId64
                     "; one that has finished must call gw_leave_rounds",
                     part->title, names, rounds->decided + 1);
    gw_error_set(error, GW_ERR_TIMEOUT,
                 "%s: the deadline came before round %" PRId64 " was applied", part->title,
                 rounds->decided);
}

void gw_order_review(gw_node *node, gw_part *part, bool seeks_dead)
{
    gw_rounds *rounds = &part->rounds;
    gw_time limit = gw_deadline_after(HEAD_START_MS);
    gw_error error;
    error.status = GW_OK;
    bool is_entered = gw_journal_enter(part->journal);
    pthread_mutex_lock(&part->rounds_lock);
    if (!is_entered) {
        part->has_new_members = true; /* so that it seeks the dead when it next can */
        pthread_mutex_unlock(&part->rounds_lock);
        return;
    }
    for (size_t i = 0; (seeks_dead || part->has_new_members) && i < rounds->seats.count; i++) {
        if (gw_node_is_gone(node, rounds->seats.items[i].member)) {
            gw_rounds_forget(rounds, rounds->seats.items[i].member);
            gw_note_seat(part, &rounds->seats.items[i]);
        }
    }
    part->has_new_members = false;
    gw_ticket *doomed = gw_rounds_withdraw(rounds, is_due, &limit);
    if (doomed)
        explain_wait(node, part, &error);
    pthread_mutex_unlock(&part->rounds_lock);
    gw_free_errands(doomed, &error);
    gw_order_advance(node, part);
    gw_journal_leave(part->journal);
}

void gw_order_dismiss(gw_part *part, const gw_error *error)
{
    pthread_mutex_lock(&part->rounds_lock);
    gw_ticket *waiting = gw_rounds_withdraw(&part->rounds, is_due, &(gw_time){GW_NEVER});
    pthread_mutex_unlock(&part->rounds_lock);
    gw_free_errands(waiting, error);
}

void gw_order_end(gw_node *node, gw_part *part)
{
    gw_error error = {0};
    explain_deletion(part, &error);
    pthread_mutex_lock(&part->rounds_lock);
    part->is_deleted = true;
    pthread_mutex_unlock(&part->rounds_lock);
    gw_order_dismiss(part, &error);
    gw_order_advance(node, part);
}
