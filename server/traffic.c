#include "server/traffic.h"

#include "kernels/sparse.h"
#include "proto/rpc/request.h"
#include "server/ordering.h"
#include "server/table/table.h"
#include "train/messages.h"

#include <limits.h>

static uint32_t member_in(gw_scope *scope, gw_args args)
{
    return (uint32_t)gw_int_arg(scope, args, 0, 1, UINT32_MAX);
}

/* From a target and the number after it. */
static gw_part *part_at(gw_scope *scope, gw_registry *registry, gw_args args, size_t index)
{
    size_t number = (size_t)gw_int_arg(scope, args, index + 1, 0, INT64_MAX);
    return gw_ok(scope) ? gw_registry_find(scope, registry, args.items[index], number) : NULL;
}

static gw_value *last_of(gw_scope *scope, gw_value *list)
{
    gw_args results = gw_items(scope, list);
    return results.count ? results.items[results.count - 1] : NULL;
}

static gw_value *pass_last_on(gw_scope *scope, gw_future *all, void *unused)
{
    (void)unused;
    return last_of(scope, gw_wait(scope, all));
}

/* With the last one's result, once all have finished. */
static gw_value *answer(gw_scope *scope, gw_futures promises)
{
    size_t done = 0;
    while (gw_ok(scope) && done < promises.count && promises.items[done]->done.is_open)
        done++;
    if (!gw_ok(scope) || !promises.count)
        return NULL;
    if (done == promises.count)
        return last_of(scope, gw_wait_all(scope, promises));
    return gw_defer(scope, promises.count == 1
                               ? promises.items[0]
                               : gw_then(scope, gw_when_all(scope, promises), pass_last_on, NULL));
}

static gw_value *read_now(gw_scope *scope, gw_part *part, uint32_t member, gw_value *keys,
                          gw_reading reading)
{
    if (!gw_ok(scope))
        return NULL;
    gw_value *weights = gw_part_read(scope, part, member, keys, reading);
    gw_error_locate(&scope->error, "%s", part->title);
    return weights;
}

static gw_value *serve_pull(gw_scope *scope, gw_args args, void *registry)
{
    uint32_t member = member_in(scope, args);
    gw_part *part = part_at(scope, registry, args, 1);
    if (!part)
        return NULL;
    gw_value *keys = gw_is_table(part->terms) ? gw_arg(scope, args, 3) : NULL;
    gw_reading reading = keys ? (gw_reading)gw_int_arg(scope, args, 4, 0, GW_EXACTLY) : GW_PEEKING;
    if (reading == GW_USING && ((gw_registry *)registry)->is_repeat)
        reading = GW_PEEKING;
    return gw_has_rounds(part->terms)
               ? answer(scope, GW_FUTURES(gw_order_pull(scope, part, member, keys, reading)))
               : read_now(scope, part, member, keys, reading);
}

enum { TARGET, PART, ROUND, GRADIENT, PUSH_FIELDS };

typedef struct push {
    gw_part *part;
    int64_t round;
    gw_value *gradient;
    bool is_repeat;
} push;

static push check_push(gw_scope *scope, gw_registry *registry, gw_args args, size_t index)
{
    push checked = {.part = part_at(scope, registry, args, index + TARGET),
                    .is_repeat = registry->is_repeat};
    if (!checked.part)
        return checked;
    checked.round =
        gw_int_arg(scope, args, index + ROUND, gw_has_rounds(checked.part->terms), GW_LAST_ROUND);
    checked.gradient = gw_part_check(scope, checked.part, gw_arg(scope, args, index + GRADIENT));
    gw_error_locate(&scope->error, "%s", checked.part->title);
    return checked;
}

/* Gives a promise if it has to go through the part's rounds. */
static gw_future *take_push(gw_scope *scope, uint32_t member, const push *checked)
{
    gw_part *part = checked->part;
    if (checked->is_repeat &&
        (!gw_has_rounds(part->terms) || gw_order_has_taken(part, member, checked->round)))
        return NULL;
    if (!part->number)
        gw_usage_note_push(scope->node, &part->usage, member);
    if (gw_has_rounds(part->terms))
        return gw_order_push(scope, part, member, checked->round, checked->gradient);
    gw_part_apply(scope, part, checked->gradient);
    gw_error_locate(&scope->error, "%s failed, but any before it were updated", part->title);
    return NULL;
}

static gw_value *serve_push(gw_scope *scope, gw_args args, void *registry)
{
    uint32_t member = member_in(scope, args);
    size_t count = (args.count + PUSH_FIELDS - 2) / PUSH_FIELDS;
    push *pushes = gw_scope_allocate(scope, count, sizeof *pushes);
    gw_future **promises = gw_scope_allocate(scope, count, sizeof(gw_future *));
    for (size_t i = 0; i < count && gw_ok(scope); i++)
        pushes[i] = check_push(scope, registry, args, 1 + i * PUSH_FIELDS);
    gw_error_locate(&scope->error, "it applied nothing");
    size_t promised = 0;
    for (size_t i = 0; i < count && gw_ok(scope) && pushes[i].part; i++)
        promised += (promises[promised] = take_push(scope, member, &pushes[i])) != NULL;
    return answer(scope, (gw_futures){promised, promises});
}

static gw_value *serve_push_pull(gw_scope *scope, gw_args args, void *registry)
{
    uint32_t member = member_in(scope, args);
    push checked = check_push(scope, registry, args, 1);
    gw_value *keys = checked.gradient && gw_is_table(checked.part->terms)
                         ? gw_sparse_raw_indices(scope, checked.gradient)
                         : NULL;
    if (!gw_ok(scope) || !checked.part) {
        gw_error_locate(&scope->error, "it applied nothing");
        return NULL;
    }
    gw_future *pushed = take_push(scope, member, &checked);
    if (!gw_has_rounds(checked.part->terms))
        return read_now(scope, checked.part, member, keys, GW_PEEKING);
    gw_future *pulled = gw_order_pull(scope, checked.part, member, keys, GW_PEEKING);
    return answer(scope, pushed ? GW_FUTURES(pushed, pulled) : GW_FUTURES(pulled));
}

static gw_part_list parts_with_rounds(gw_scope *scope, gw_registry *registry, gw_args args)
{
    gw_part_list parts = gw_registry_find_all(scope, registry, gw_arg(scope, args, 0));
    return parts.count && gw_has_rounds(parts.items[0]->terms) ? parts : (gw_part_list){0};
}

/* No part moves past its answer meanwhile, so the second pass finds them as the first left them. */
static gw_value *serve_join(gw_scope *scope, gw_args args, void *registry)
{
    uint32_t member = gw_request_of(scope)->from;
    gw_part_list parts = parts_with_rounds(scope, registry, args);
    int rank = (int)gw_int_arg(scope, args, 1, 0, INT_MAX);
    int64_t latest = gw_int_arg(scope, args, 2, 0, GW_LAST_ROUND);
    for (size_t i = 0; i < 2 * parts.count; i++) {
        int64_t clock = gw_order_seat(scope, parts.items[i % parts.count], member, rank, latest);
        latest = clock > latest ? clock : latest;
    }
    for (size_t i = 0; i < parts.count; i++)
        gw_order_advance(scope->node, parts.items[i]);
    return gw_int(scope, latest);
}

static gw_value *serve_leave(gw_scope *scope, gw_args args, void *registry)
{
    gw_part_list parts = parts_with_rounds(scope, registry, args);
    for (size_t i = 0; i < parts.count; i++) {
        gw_order_unseat(parts.items[i], gw_request_of(scope)->from);
        gw_order_advance(scope->node, parts.items[i]);
    }
    return NULL;
}

static gw_value *serve_seat(gw_scope *scope, gw_args args, void *registry)
{
    gw_part_list parts = parts_with_rounds(scope, registry, args);
    for (size_t i = 0; i < parts.count; i++)
        gw_order_seat_first(scope, parts.items[i], gw_list_arg(scope, args, 1));
    return NULL;
}

static gw_value *serve_assign(gw_scope *scope, gw_args args, void *registry)
{
    gw_part *part = part_at(scope, registry, args, 0);
    if (part) {
        gw_part_assign(scope, part, (gw_args){args.count - 2, args.items + 2});
        gw_error_locate(&scope->error, "%s", part->title);
    }
    return NULL;
}

static gw_value *serve_keys(gw_scope *scope, gw_args args, void *registry)
{
    gw_part_list parts = gw_registry_find_all(scope, registry, gw_arg(scope, args, 0));
    size_t shard = (size_t)gw_int_arg(scope, args, 1, 0, INT64_MAX);
    return gw_ok(scope) ? gw_table_keys(scope, parts.items[0], shard) : NULL;
}

const gw_part_function gw_traffic_functions[] = {
    {GW_PARAMETER_PULL, serve_pull, GW_READS_AGAIN},
    {GW_PARAMETER_PUSH, serve_push, GW_RESUMES},
    {GW_PARAMETER_PUSH_PULL, serve_push_pull, GW_RESUMES},
    {GW_PARAMETER_ASSIGN, serve_assign, GW_DONE_ONCE},
    {GW_PARAMETER_KEYS, serve_keys, GW_READS_AGAIN},
    {GW_PARAMETER_SEAT, serve_seat, GW_DONE_ONCE},
    {GW_PARAMETER_JOIN, serve_join, GW_RESUMES},
    {GW_PARAMETER_LEAVE, serve_leave, GW_DONE_ONCE},
    {0},
};
