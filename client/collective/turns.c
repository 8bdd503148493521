/* Keeps a group's collectives in the order in which they were started. */
#include "client/collective/breaks.h"
#include "proto/rpc/call.h"

typedef struct queued_turn {
    gw_group *group; /* held */
    gw_turn_work *work;
    void *data;
} queued_turn;

typedef enum standing { FREE, BEHIND_OTHERS, WITHIN_OWN_TURN } standing;

/* With the lock held. */
static void take_hold(gw_group *group, const gw_scope *scope)
{
    group->owner = scope;
    group->owners_thread = pthread_self();
}

/* With the lock held. */
static standing standing_of(gw_scope *scope, const gw_group *group)
{
    if (group->owner && pthread_equal(group->owners_thread, pthread_self()))
        return WITHIN_OWN_TURN;
    if (group->owner && !group->queued)
        gw_fail(scope, GW_ERR_INVALID, "another thread is in a collective of this group");
    return group->queued ? BEHIND_OTHERS : FREE;
}

static void end_turn(gw_group *group, bool was_queued)
{
    pthread_mutex_lock(&group->node->lock);
    group->owner = NULL;
    group->queued -= was_queued;
    pthread_mutex_unlock(&group->node->lock);
}

static gw_value *take_queued_turn(gw_scope *scope, gw_future *unused, void *data)
{
    (void)unused;
    queued_turn turn = *(queued_turn *)data;
    gw_free(data);
    pthread_mutex_lock(&turn.group->node->lock);
    take_hold(turn.group, scope);
    pthread_mutex_unlock(&turn.group->node->lock);
    if (!gw_ok(scope)) /* the other ranks would take the next collective for this one */
        gw_group_give_up(turn.group, &scope->error);
    gw_value *result = turn.work(scope, turn.group, turn.data);
    end_turn(turn.group, true);
    gw_object_release(turn.group);
    return result;
}

/* For one that has been counted as queued. */
static gw_future *enqueue(gw_scope *scope, gw_group *group, gw_turn_work *work, void *data)
{
    queued_turn *turn = gw_allocate(sizeof *turn);
    if (turn)
        *turn = (queued_turn){gw_object_retain(group), work, data};
    uint64_t key = UINT64_C(1) << 63 | (uint64_t)group->number;
    gw_future *future =
        turn ? gw_in_turn(scope, key, take_queued_turn, turn) : gw_scope_no_memory(scope);
    if (future) {
        future->gives_up_at = scope->deadline;
        return future;
    }
    pthread_mutex_lock(&group->node->lock);
    group->queued--;
    pthread_mutex_unlock(&group->node->lock);
    if (turn)
        gw_object_release(group);
    gw_free(turn);
    work(scope, group, data);
    return NULL;
}

static standing arrive(gw_scope *scope, gw_group *group, bool must_queue)
{
    if (!gw_group_check(scope, group))
        return WITHIN_OWN_TURN;
    pthread_mutex_lock(&group->node->lock);
    standing found = standing_of(scope, group);
    if (!gw_ok(scope)) /* then the work only tidies up */
        found = WITHIN_OWN_TURN;
    else if (found == FREE && must_queue)
        found = BEHIND_OTHERS;
    else if (found == FREE)
        take_hold(group, scope);
    group->queued += found == BEHIND_OTHERS;
    pthread_mutex_unlock(&group->node->lock);
    return found;
}

gw_value *gw_group_take_turn(gw_scope *scope, gw_group *group, gw_turn_work *work, void *data)
{
    standing found = arrive(scope, group, false);
    if (found == BEHIND_OTHERS) {
        gw_scope waiting; /* whose end waits for the work, which may borrow from the caller */
        gw_scope_init_child(&waiting, scope);
        gw_value *result = gw_wait(&waiting, enqueue(&waiting, group, work, data));
        return gw_scope_leave_child(&waiting, scope, result);
    }
    gw_value *result = work(scope, group, data);
    if (found == FREE)
        end_turn(group, false);
    return result;
}

gw_future *gw_group_queue_turn(gw_scope *scope, gw_group *group, gw_turn_work *work, void *data)
{
    if (arrive(scope, group, true) == BEHIND_OTHERS)
        return enqueue(scope, group, work, data);
    if (!gw_ok(scope)) {
        work(scope, group, data);
        return NULL;
    }
    gw_scope own;
    gw_scope_init_child(&own, scope);
    gw_value *result = work(&own, group, data);
    result = result && gw_ok(&own) ? result : gw_nil(&own);
    gw_future *future = gw_future_finished(scope, result, &own.error);
    gw_scope_clear(&own);
    return future;
}
