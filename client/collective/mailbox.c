#include "client/collective/mailbox.h"

#include "client/collective/breaks.h"
#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "proto/rpc/status.h"

#include <inttypes.h>

enum { MOST_LETTERS = 64 }; /* from one rank, which is far more than it can be ahead by */

/* Its state is a dict of the node's groups by their numbers, under the node's lock. */
static const gw_service service;

static gw_dict *groups_of(const gw_node *node)
{
    return gw_node_service(node, &service);
}

/* Of a letter that serve_letter has checked. */
static int64_t heading_of(gw_request *letter, size_t field)
{
    return ((const gw_scalar *)letter->args.items[field])->integer;
}

static void tell_of_end(gw_request *letter)
{
    uint64_t numbers[] = {(uint64_t)heading_of(letter, GW_LETTER_NUMBER),
                          (uint64_t)heading_of(letter, GW_LETTER_SEQUENCE)};
    gw_notify_numbers(letter->task.scope.node, letter->from, GW_GROUP_ENDED, numbers, 2);
}

static gw_value *serve_letter(gw_scope *scope, gw_args args, void *groups)
{
    gw_request *letter = gw_request_of(scope);
    for (size_t field = 0; field < GW_LETTER_CONTENT; field++)
        gw_value_expect(scope, gw_arg(scope, args, field), GW_INT);
    int64_t number = gw_int_arg(scope, args, GW_LETTER_NUMBER, 1, INT64_MAX);
    size_t rank = (size_t)gw_int_arg(scope, args, GW_LETTER_RANK, 0, GW_MAX_GROUP_SIZE);
    if (!gw_ok(scope))
        return NULL;
    pthread_mutex_lock(&scope->node->lock);
    gw_group *group = gw_dict_get(groups, GW_KEY_OF(number));
    if (group && (rank >= group->size || gw_group_id_at(group, rank) != letter->from)) {
        gw_fail(scope, GW_ERR_INVALID, "the sender is not rank %zu of that group", rank);
    } else if (group && group->seats[rank].letter_count == MOST_LETTERS) {
        gw_fail(scope, GW_ERR_LIMIT, "%d of the sender's letters are unread", MOST_LETTERS);
    } else if (group) {
        gw_request_defer_locked(scope);
        STAILQ_INSERT_TAIL(&group->seats[rank].letters, &letter->task, in_queue);
        group->seats[rank].letter_count++;
        gw_latch_open(scope->node, &group->news);
    }
    pthread_mutex_unlock(&scope->node->lock);
    if (!group) {
        tell_of_end(letter);
        gw_fail(scope, GW_ERR_PEER_LOST, "it has ended its group");
    }
    return NULL;
}

void gw_mailbox_open(gw_scope *scope, gw_group *group)
{
    gw_node *node = group->node;
    pthread_mutex_lock(&node->lock);
    if (gw_ok(scope) && gw_node_can_reach_locked(node, node->id, &scope->error) &&
        !gw_dict_put(groups_of(node), GW_KEY_OF(group->number), group))
        gw_scope_no_memory(scope);
    pthread_mutex_unlock(&node->lock);
}

/* With the lock held. */
static void take_unread(gw_group *group, gw_task_queue *unread)
{
    for (size_t rank = 0; rank < group->size; rank++) {
        STAILQ_CONCAT(unread, &group->seats[rank].letters);
        group->seats[rank].letter_count = 0;
    }
}

static void drop_unread(gw_task_queue *unread)
{
    for (gw_task *first; (first = STAILQ_FIRST(unread));) {
        STAILQ_REMOVE_HEAD(unread, in_queue);
        tell_of_end((gw_request *)first);
        gw_object_release(first);
    }
}

void gw_mailbox_close(gw_group *group)
{
    gw_task_queue unread = STAILQ_HEAD_INITIALIZER(unread);
    pthread_mutex_lock(&group->node->lock);
    gw_dict_remove(groups_of(group->node), GW_KEY_OF(group->number));
    take_unread(group, &unread);
    pthread_mutex_unlock(&group->node->lock);
    drop_unread(&unread);
}

static void on_close(gw_node *node, void *groups, gw_error *error)
{
    (void)error;
    gw_task_queue unread = STAILQ_HEAD_INITIALIZER(unread);
    gw_dict_walk walk = {.dict = groups};
    pthread_mutex_lock(&node->lock);
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        take_unread(entry->value, &unread);
    gw_dict_clear(groups, NULL);
    pthread_mutex_unlock(&node->lock);
    drop_unread(&unread);
}

static void count(gw_node *node, void *groups, gw_row *counters)
{
    pthread_mutex_lock(&node->lock);
    size_t open = ((gw_dict *)groups)->count;
    pthread_mutex_unlock(&node->lock);
    gw_add_counter(counters, "groups", open);
}

typedef struct group_wait {
    gw_row ranks;
    int64_t sequence;
    gw_time since;
} group_wait;

static void report_waits(gw_node *node, void *groups, gw_report *report)
{
    gw_scope *scope = report->scope;
    gw_dict_walk walk = {.dict = groups};
    pthread_mutex_lock(&node->lock);
    group_wait *waits = gw_scope_allocate(scope, walk.dict->count, sizeof *waits);
    size_t count = 0;
    for (gw_dict_entry *entry; waits && (entry = gw_dict_next(&walk)); count++) {
        const gw_group *group = entry->value;
        waits[count] = (group_wait){{.scope = scope}, group->sequence, group->awaited_since};
        for (size_t i = 0; i < group->awaited_count; i++) {
            if (!group->seats[group->awaited[i]].letter_count)
                gw_row_add(&waits[count].ranks,
                           gw_int(scope, gw_group_id_at(group, group->awaited[i])));
        }
    }
    pthread_mutex_unlock(&node->lock);
    gw_row self = {.scope = scope};
    gw_row_add(&self, gw_int(scope, node->id));
    for (size_t i = 0; i < count; i++)
        gw_report_wait(
            report, self, waits[i].ranks,
            gw_scope_print(scope, "collective %" PRId64 " of their group", waits[i].sequence),
            waits[i].since);
}

static const gw_service service = {
    .size = sizeof(gw_dict), .on_close = on_close, .count = count, .report = report_waits};

bool gw_groups_attach(gw_node *node, gw_error *error)
{
    gw_dict *groups = gw_node_attach(node, &service, error);
    return groups &&
           gw_offer(node, GW_GROUP_LETTER, serve_letter, groups, GW_RUN_IN_ORDER, error) &&
           gw_breaks_attach(node, groups, error);
}
