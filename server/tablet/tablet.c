#include "server/tablet/tablet.h"

#include "proto/rpc/call.h"
#include "proto/rpc/devices.h"
#include "server/ordering.h"
#include "train/messages.h"

#include <inttypes.h>

static void begin_notes(gw_journal *journal)
{
    gw_scope_init(&journal->scope, NULL, NULL);
    journal->effects = (gw_row){.scope = &journal->scope};
}

static bool has_notes(const gw_journal *journal)
{
    return journal->effects.count || !gw_ok(&journal->scope);
}

static void commit_any(gw_journal *journal)
{
    if (has_notes(journal))
        gw_tablet_commit(GW_CONTAINER_OF(journal, gw_tablet, journal), 0);
}

void gw_tablet_init(gw_tablet *tablet, gw_node *node, gw_holdings *all, gw_chore *upkeep,
                    uint32_t number)
{
    tablet->node = node;
    tablet->upkeep = upkeep;
    tablet->number = number;
    tablet->replica.self = node->id;
    tablet->journal.commit = commit_any;
    begin_notes(&tablet->journal);
    gw_registry_init(&tablet->registry, all, &tablet->journal);
}

void gw_tablet_give_up(gw_tablet *tablet, const gw_error *why)
{
    gw_error fate = *why;
    gw_error_locate(&fate, "this server gives up, since it cannot keep tablet %" PRIu32 " in step",
                    tablet->number);
    gw_node_end(tablet->node, &fate);
}

static void give(const gw_held_answer *answer, const gw_error *instead)
{
    if (answer->request && instead)
        answer->request->task.scope.error = *instead;
    if (answer->request)
        gw_request_release(answer->request, answer->result);
    else
        gw_future_finish(answer->promise, instead ? NULL : answer->result,
                         instead ? instead : answer->error);
    gw_object_release(answer->promise);
    gw_release(answer->result);
    free(answer->error);
}

/* With the lock held. With an error, all of them get that. */
static void release_answers(gw_tablet *tablet, const gw_error *error)
{
    gw_time now = tablet->answers.count ? gw_now() : 0;
    size_t count = 0;
    GW_EACH_OF (const gw_held_answer, each, tablet->answers) {
        if (!error && !gw_replica_may_answer(&tablet->replica, each->index, now))
            break;
        give(each, error);
        count++;
    }
    if (count)
        memmove(tablet->answers.items, tablet->answers.items + count,
                (tablet->answers.count -= count) * sizeof(gw_held_answer));
}

/* With the lock held. What finds no memory is sent again later. */
static void act(gw_tablet *tablet)
{
    for (gw_replica_message message; gw_replica_next(&tablet->replica, &message);) {
        gw_scope scope;
        gw_scope_init_unseen(&scope, tablet->node);
        gw_value *number = gw_int(&scope, tablet->number);
        gw_value *index = gw_int(&scope, (int64_t)message.index);
        if (message.content)
            gw_notify_promptly(&scope, message.to, GW_CHAIN_APPEND,
                               GW_ARGS(number, gw_chain_to_value(&scope, &tablet->replica.chain),
                                       index, gw_int(&scope, (int64_t)message.base),
                                       message.content));
        else
            gw_notify_promptly(&scope, message.to, GW_CHAIN_ACK,
                               GW_ARGS(number, gw_int(&scope, message.epoch), index));
        if (scope.error.status == GW_ERR_LIMIT) /* the next primary gets its calls one by one */
            gw_tablet_give_up(tablet, &scope.error);
        gw_scope_clear(&scope);
    }
    release_answers(tablet, NULL);
}

void gw_explain_not_primary(gw_error *error, const gw_tablet *tablet)
{
    gw_error_set(error, GW_ERR_PEER_LOST, "tablet %" PRIu32 " has another primary by now",
                 tablet->number);
}

/* Nothing can be done about a part that there is no memory to list. */
static gw_part_list list_parts(gw_scope *scope, gw_tablet *tablet)
{
    gw_patience patience = {0};
    gw_part_list parts;
    do
        parts = gw_registry_list(scope, &tablet->registry, GW_OWN_PARTS);
    while (gw_outwait_shortage(&patience, &scope->error));
    if (!gw_ok(scope))
        gw_tablet_give_up(tablet, &scope->error);
    return parts;
}

static void dismiss_all(gw_tablet *tablet)
{
    gw_error error = {0};
    gw_explain_not_primary(&error, tablet);
    pthread_mutex_lock(&tablet->lock);
    release_answers(tablet, &error);
    pthread_mutex_unlock(&tablet->lock);
    gw_scope scope;
    gw_scope_init_unseen(&scope, tablet->node);
    gw_part_list parts = list_parts(&scope, tablet);
    for (size_t i = 0; i < parts.count; i++)
        gw_order_dismiss(parts.items[i], &error);
    gw_scope_clear(&scope);
}

void gw_tablet_retire(gw_tablet *tablet)
{
    tablet->is_retired = true;
    tablet->journal.is_open = false;
    dismiss_all(tablet);
}

static void throw_copy_away(gw_tablet *tablet)
{
    gw_scope scope;
    gw_scope_init_unseen(&scope, tablet->node);
    gw_part_list parts = list_parts(&scope, tablet);
    for (size_t i = 0; i < parts.count; i++)
        gw_registry_discard(tablet->node, parts.items[i], tablet->registry.all);
    gw_scope_clear(&scope);
    gw_writers_clear(&tablet->writers);
}

void gw_tablet_adopt(gw_tablet *tablet, const gw_chain *chain)
{
    gw_journal *journal = &tablet->journal;
    gw_replica *replica = &tablet->replica;
    if (chain->epoch <= replica->chain.epoch)
        return;
    bool is_new_term = chain->term != replica->chain.term;
    if (is_new_term && journal->is_primary)
        dismiss_all(tablet);
    pthread_mutex_lock(&tablet->lock);
    bool starts_over = gw_replica_adopt(replica, chain);
    bool is_primary = gw_replica_is_primary(replica);
    journal->is_open = gw_replica_is_open(replica) && !tablet->is_retired;
    act(tablet);
    pthread_mutex_unlock(&tablet->lock);
    if (starts_over)
        throw_copy_away(tablet);
    journal->is_primary = is_primary;
    journal->is_noting = is_primary && chain->count > 1;
    tablet->registry.quota.is_lenient = !is_primary;
    if (is_new_term && is_primary && !starts_over)
        gw_log_at(&tablet->node->log, GW_LOG_INFO, "it takes over tablet %" PRIu32, tablet->number);
    gw_chore_poke(tablet->upkeep);
}

void gw_tablet_note_deed(gw_tablet *tablet, gw_deed deed)
{
    gw_scope *notes = &tablet->journal.scope;
    if (!gw_writers_note(&tablet->writers, deed))
        gw_scope_no_memory(notes);
    if (tablet->journal.is_noting)
        gw_journal_note(&tablet->journal, GW_EFFECT_DEED, 0, 0,
                        GW_ARGS(gw_int(notes, deed.writer), gw_int(notes, deed.sequence),
                                gw_int(notes, deed.floor), gw_bool(notes, deed.has_succeeded)));
}

uint64_t gw_tablet_commit(gw_tablet *tablet, uint32_t lesson)
{
    gw_end_if_gpu_has_failed(tablet->node); /* so that no half of a change leaves it */
    gw_journal *journal = &tablet->journal;
    gw_scope *notes = &journal->scope;
    gw_value *change = gw_list(
        notes, GW_ARGS(gw_int(notes, lesson), gw_list(notes, gw_row_args(&journal->effects))));
    pthread_mutex_lock(&tablet->lock);
    if (change && !gw_replica_append(&tablet->replica, change, gw_now()))
        gw_scope_no_memory(notes);
    uint64_t index = tablet->replica.last;
    act(tablet);
    pthread_mutex_unlock(&tablet->lock);
    if (!gw_ok(notes))
        gw_tablet_give_up(tablet, &notes->error);
    gw_scope_clear(notes);
    begin_notes(journal);
    return index;
}

/* False for lack of memory. */
static bool defer_continuation(gw_scope *scope, gw_held_answer *held)
{
    if (!gw_ok(scope)) {
        if (!(held->error = malloc(sizeof *held->error)))
            return false;
        *held->error = scope->error;
        scope->error.status = GW_OK;
    }
    held->promise = gw_object_retain(gw_promise(scope));
    gw_defer(scope, held->promise);
    if (!held->promise)
        free(held->error);
    return held->promise != NULL;
}

/* With the lock held. A request is answered by the thread that reads the acknowledgement. */
static void hold_back(gw_scope *scope, gw_tablet *tablet, gw_value *result)
{
    gw_held_answer held = {.index = tablet->replica.last,
                           .result = result && gw_ok(scope) ? result : gw_nil(scope)};
    bool is_request = scope->task.node != 0;
    if (!GW_RESERVE(tablet->answers, 1) || (!is_request && !defer_continuation(scope, &held))) {
        gw_scope_no_memory(scope);
        return;
    }
    gw_keep(held.result);
    held.request = is_request ? gw_request_defer(scope) : NULL;
    tablet->answers.items[tablet->answers.count++] = held;
}

gw_value *gw_tablet_answer(gw_scope *scope, gw_tablet *tablet, gw_value *result, bool follows_all)
{
    gw_end_if_gpu_has_failed(tablet->node); /* so that the caller turns to the next copy */
    const gw_replica *replica = &tablet->replica;
    gw_time now = gw_now();
    pthread_mutex_lock(&tablet->lock);
    bool has_lease = gw_replica_has_lease(replica, now);
    pthread_mutex_unlock(&tablet->lock);
    /* An empty change shows that this is still the primary, and renews the lease. */
    if (has_notes(&tablet->journal) || !has_lease)
        gw_tablet_commit(tablet, 0);
    else if (!follows_all)
        return result;
    pthread_mutex_lock(&tablet->lock);
    bool must_wait = !gw_replica_may_answer(replica, replica->last, now);
    if (must_wait)
        hold_back(scope, tablet, result);
    pthread_mutex_unlock(&tablet->lock);
    return must_wait ? NULL : result;
}

bool gw_tablet_receive(gw_tablet *tablet, const gw_replica_message *message)
{
    pthread_mutex_lock(&tablet->lock);
    bool is_next = gw_replica_receive(&tablet->replica, message, gw_now());
    act(tablet);
    pthread_mutex_unlock(&tablet->lock);
    return is_next;
}

void gw_tablet_hear_ack(gw_tablet *tablet, const gw_replica_message *message)
{
    const gw_replica *replica = &tablet->replica;
    pthread_mutex_lock(&tablet->lock);
    gw_replica_receive(&tablet->replica, message, 0);
    act(tablet);
    bool may_go_on = gw_replica_is_primary(replica) && gw_chain_is_changing(&replica->chain);
    pthread_mutex_unlock(&tablet->lock);
    if (may_go_on)
        gw_chore_poke(tablet->upkeep);
}

gw_time gw_tablet_tick(gw_tablet *tablet)
{
    const gw_replica *replica = &tablet->replica;
    gw_time now = gw_now();
    pthread_mutex_lock(&tablet->lock);
    gw_replica_tick(&tablet->replica, now);
    act(tablet);
    bool is_waiting_out = gw_replica_is_primary(replica) && replica->promised_until > now;
    gw_time due = is_waiting_out ? replica->promised_until : GW_NEVER;
    pthread_mutex_unlock(&tablet->lock);
    return due;
}

void gw_tablet_clear(gw_tablet *tablet)
{
    release_answers(tablet, &tablet->node->fate);
    GW_CLEAR(tablet->answers);
    gw_replica_clear(&tablet->replica);
    gw_writers_clear(&tablet->writers);
    gw_scope_clear(&tablet->journal.scope);
    gw_scope_clear(&tablet->lesson.scope);
}
