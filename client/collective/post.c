#include "client/collective/post.h"

#include "client/collective/breaks.h"
#include "client/collective/mailbox.h"
#include "client/collective/ranks.h"
#include "proto/rpc/call.h"

static bool check_sound_locked(gw_scope *scope, const gw_group *group)
{
    if (gw_group_has_failed_locked(group))
        gw_fail(scope, group->breakage.status, "the group is broken: %s", group->breakage.text);
    return gw_ok(scope);
}

static bool check_alive_locked(gw_scope *scope, const gw_group *group, size_t rank)
{
    if (!gw_ok(scope) ||
        gw_node_can_reach_locked(group->node, gw_group_id_at(group, rank), &scope->error))
        return gw_ok(scope);
    if (scope->error.status == GW_ERR_PEER_LOST && group->node->stage != GW_NODE_OVER)
        gw_error_locate(&scope->error, "rank %zu", rank);
    return false;
}

static bool check_all_locked(gw_scope *scope, const gw_group *group)
{
    check_sound_locked(scope, group);
    for (size_t rank = 0; rank < group->size; rank++)
        check_alive_locked(scope, group, rank);
    return gw_ok(scope);
}

void gw_post_begin(gw_scope *scope, gw_group *group)
{
    pthread_mutex_lock(&group->node->lock);
    group->sequence++;
    check_all_locked(scope, group);
    pthread_mutex_unlock(&group->node->lock);
}

bool gw_post_check(gw_scope *scope, gw_group *group)
{
    pthread_mutex_lock(&group->node->lock);
    bool is_sound = check_all_locked(scope, group);
    pthread_mutex_unlock(&group->node->lock);
    return is_sound;
}

static gw_args addressed(gw_scope *scope, const gw_group *group, size_t to, gw_args content)
{
    gw_row args = {.scope = scope};
    gw_row_add(&args, gw_int(scope, group->seats[to].number));
    gw_row_add(&args, gw_int(scope, (int64_t)group->rank));
    gw_row_add(&args, gw_int(scope, group->sequence));
    gw_row_extend(&args, content);
    return gw_row_args(&args);
}

void gw_post_send(gw_scope *scope, gw_group *group, size_t to, gw_args content)
{
    gw_args args = addressed(scope, group, to, content);
    if (gw_ok(scope) && !gw_notify_traced(scope, gw_group_id_at(group, to), GW_GROUP_LETTER, args))
        gw_scope_no_memory(scope);
}

gw_future *gw_post_ask(gw_scope *scope, gw_group *group, size_t to, gw_args content,
                       gw_buffer *landing)
{
    return gw_call_into(scope, gw_group_id_at(group, to), GW_GROUP_LETTER,
                        addressed(scope, group, to, content), GW_AS_CONTROL, landing);
}

void gw_post_flush(gw_group *group)
{
    gw_node *node = group->node;
    pthread_mutex_lock(&node->lock);
    if (node->stage != GW_NODE_OVER)
        gw_link_flush(node->link);
    pthread_mutex_unlock(&node->lock);
}

/* For a tick at most, since a death and the node's end open no latch of the group's. */
static void wait_a_while_locked(gw_scope *scope, gw_group *group, gw_latch *latch)
{
    gw_time now = gw_now();
    if (gw_ok(scope) && now >= scope->deadline)
        gw_fail(scope, GW_ERR_TIMEOUT, "the deadline passed, though every rank had arrived");
    if (gw_ok(scope))
        gw_pool_await(group->node, latch, gw_earlier(scope->deadline, gw_later_by(now, GW_TICK_MS)),
                      scope, &scope->error);
}

/* A rank that is gone matters only if its letter is still to come, since it may have finished. */
static void await_letters_locked(gw_scope *scope, gw_group *group, const size_t *ranks,
                                 size_t count)
{
    while (gw_ok(scope)) {
        bool is_complete = true;
        for (size_t i = 0; i < count; i++) {
            if (group->seats[ranks[i]].letter_count)
                continue;
            is_complete = false;
            if (check_sound_locked(scope, group))
                check_alive_locked(scope, group, ranks[i]);
        }
        if (is_complete)
            return;
        atomic_store_explicit(&group->news.is_open, false, memory_order_relaxed);
        wait_a_while_locked(scope, group, &group->news);
    }
}

/* The wait is for the last of them to come, or for one that never did. */
static void await_locked(gw_scope *scope, gw_group *group, const size_t *ranks, size_t count)
{
    gw_span span;
    gw_span_begin(scope, &span, GW_SPAN_WAIT);
    group->awaited = ranks;
    group->awaited_count = count;
    group->awaited_since = gw_rough_now();
    await_letters_locked(scope, group, ranks, count);
    group->awaited_count = 0;
    for (size_t i = 0; span.traces && i < count; i++) {
        const gw_task *letter = STAILQ_FIRST(&group->seats[ranks[i]].letters);
        if (letter && letter->cause.arrived < span.arrived)
            continue;
        gw_span_follow(&span, letter ? letter->cause : (gw_cause){0});
        span.peer = gw_group_id_at(group, ranks[i]);
        if (!letter)
            break;
    }
    gw_span_end(scope, &span, GW_GROUP_LETTER);
}

void gw_post_await(gw_scope *scope, gw_group *group, const size_t *ranks, size_t count)
{
    pthread_mutex_lock(&group->node->lock);
    await_locked(scope, group, ranks, count);
    pthread_mutex_unlock(&group->node->lock);
}

gw_request *gw_post_read(gw_scope *scope, gw_group *group, size_t from, gw_args *content)
{
    gw_seat *seat = &group->seats[from];
    *content = GW_NO_ARGS;
    pthread_mutex_lock(&group->node->lock);
    await_locked(scope, group, &from, 1);
    gw_request *letter = gw_ok(scope) ? (gw_request *)STAILQ_FIRST(&seat->letters) : NULL;
    if (letter) {
        STAILQ_REMOVE_HEAD(&seat->letters, in_queue);
        seat->letter_count--;
    }
    pthread_mutex_unlock(&group->node->lock);
    if (!letter || !gw_scope_own(scope, letter))
        return NULL;
    if (gw_as_int(scope, letter->args.items[GW_LETTER_SEQUENCE]) != group->sequence) {
        gw_fail(scope, GW_ERR_PROTOCOL, "%s is at another collective", GW_SHOW_RANK(group, from));
        return NULL;
    }
    *content =
        (gw_args){letter->args.count - GW_LETTER_CONTENT, letter->args.items + GW_LETTER_CONTENT};
    return letter;
}

gw_value *gw_post_reply(gw_scope *scope, gw_group *group, gw_future *asked)
{
    if (!gw_ok(scope) || (asked->done.is_open && asked->result))
        return gw_ok(scope) ? asked->result : NULL;
    gw_span span;
    gw_span_begin(scope, &span, GW_SPAN_WAIT);
    pthread_mutex_lock(&group->node->lock);
    while (!asked->done.is_open && check_sound_locked(scope, group))
        wait_a_while_locked(scope, group, &asked->done);
    gw_future_end_wait(scope, &span, asked);
    gw_value *result = gw_ok(scope) ? asked->result : NULL;
    for (size_t rank = 0; !result && rank < group->size; rank++) {
        if (gw_group_id_at(group, rank) == asked->to && check_sound_locked(scope, group))
            check_alive_locked(scope, group, rank);
    }
    pthread_mutex_unlock(&group->node->lock);
    return result ? result : gw_wait(scope, asked);
}
