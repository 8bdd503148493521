#include "server/tablet/serving.h"

#include "proto/rpc/request.h"
#include "train/messages.h"

#include <stdio.h>

/* A chain that has stopped acknowledging holds up its callers past either. */
enum { MOST_UNACKED_BYTES = 16 << 20, MOST_UNACKED_CHANGES = 4096 };
enum { MOST_ARGUMENTS = 16384 }; /* so that its effects fit one message */
enum { SEQUENCE = 2, FLOOR, OWN_ARGUMENTS };

typedef struct offer {
    gw_tablets *tablets;
    const gw_part_function *function;
} offer;

static bool has_room(gw_tablet *tablet)
{
    pthread_mutex_lock(&tablet->lock);
    bool has = tablet->replica.unacked_weight < MOST_UNACKED_BYTES &&
               tablet->replica.unacked.count < MOST_UNACKED_CHANGES;
    pthread_mutex_unlock(&tablet->lock);
    return has;
}

/* With the journal's lock, of which it lets go while it waits, and for good if it fails. A refusal
 * holds for all later calls of that term, so none of them overtakes this one. */
static bool await_opening(gw_scope *scope, gw_tablet *tablet, uint32_t term)
{
    gw_journal *journal = &tablet->journal;
    for (;;) {
        if (!journal->is_primary || tablet->is_retired || tablet->replica.chain.term != term)
            gw_explain_not_primary(&scope->error, tablet);
        else if (journal->is_open && has_room(tablet))
            return true;
        else if (gw_now() >= scope->deadline)
            gw_fail(scope, GW_ERR_TIMEOUT, "the deadline came while its copies were catching up");
        pthread_mutex_unlock(&journal->lock);
        if (!gw_pool_pause(scope, 1))
            return false;
        pthread_mutex_lock(&journal->lock);
    }
}

typedef struct sequel {
    gw_tablet *tablet;
    uint32_t term;
} sequel;

/* What it waited for was done under the journal's lock, and so has been committed by now. */
static gw_value *answer_later(gw_scope *scope, gw_future *done, void *data)
{
    const sequel *self = data;
    if (!gw_ok(scope))
        return NULL;
    pthread_mutex_lock(&self->tablet->journal.lock);
    if (!await_opening(scope, self->tablet, self->term))
        return NULL;
    gw_value *result = gw_tablet_answer(scope, self->tablet, gw_wait(scope, done), true);
    pthread_mutex_unlock(&self->tablet->journal.lock);
    return result;
}

/* With the journal's lock. */
static gw_value *run_once(gw_scope *scope, gw_tablet *tablet, const gw_part_function *function,
                          gw_deed deed, gw_args args)
{
    gw_precedent precedent = gw_writers_look_up(&tablet->writers, deed.writer, deed.sequence);
    bool changes = function->repetition != GW_READS_AGAIN;
    if (changes && precedent == GW_PASSED_OVER)
        return gw_fail(scope, GW_ERR_FAILED,
                       "it failed on the tablet's last primary, which took the reason with it");
    if (precedent == GW_SUCCEEDED && function->repetition == GW_DONE_ONCE)
        return NULL;
    tablet->registry.is_repeat = precedent == GW_SUCCEEDED;
    gw_value *result = function->function(scope, args, &tablet->registry);
    deed.has_succeeded = gw_ok(scope);
    if (precedent == GW_UNSEEN && ((changes && gw_ok(scope)) || tablet->journal.effects.count))
        gw_tablet_note_deed(tablet, deed);
    return result;
}

static gw_value *serve(gw_scope *scope, gw_args args, void *data)
{
    const offer *self = data;
    gw_deed deed = {gw_request_of(scope)->from, gw_int_arg(scope, args, SEQUENCE, 1, INT64_MAX),
                    gw_int_arg(scope, args, FLOOR, 0, INT64_MAX), false};
    if (args.count > MOST_ARGUMENTS)
        return gw_fail(scope, GW_ERR_LIMIT,
                       "a call to a tablet has at most %d arguments, which is some 4,000 parts",
                       MOST_ARGUMENTS);
    gw_chain chain;
    gw_tablet *tablet = gw_tablets_lock(scope, self->tablets, args, &chain);
    if (!tablet || !await_opening(scope, tablet, chain.term))
        return NULL;
    gw_value *result = run_once(scope, tablet, self->function, deed,
                                (gw_args){args.count - OWN_ARGUMENTS, args.items + OWN_ARGUMENTS});
    gw_future *round = gw_take_back_deferral(scope);
    sequel *later = round ? gw_scope_allocate(scope, 1, sizeof *later) : NULL;
    if (!later)
        result =
            gw_tablet_answer(scope, tablet, result, self->function->repetition != GW_READS_AGAIN);
    gw_journal_leave(&tablet->journal);
    if (!later)
        return result;
    *later = (sequel){tablet, chain.term};
    return gw_defer(scope, gw_then(scope, round, answer_later, later));
}

bool gw_offer_on_tablets(gw_tablets *tablets, const gw_part_function *function, gw_error *error)
{
    if (tablets->node->settings.role != GW_ROLE_SERVER)
        return true;
    char name[GW_MAX_FUNCTION_NAME + 1];
    snprintf(name, sizeof name, GW_TABLET_PREFIX "%s",
             function->name + strlen(GW_PARAMETER_PREFIX));
    offer *self = malloc(sizeof *self);
    if (!self || !GW_PUSH(tablets->offered_data, self)) {
        free(self);
        return gw_error_no_memory(error);
    }
    *self = (offer){tablets, function};
    return gw_offer(tablets->node, name, serve, self, GW_RUN_IN_LANE, error);
}
