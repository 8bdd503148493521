#include "proto/rpc/watchers.h"

#include "base/log.h"

#define WATCHERS_TURN UINT64_MAX /* callers' turns are their ids */

typedef struct notice {
    gw_task task;
    gw_watch watch;
    const gw_member *member;
    const char *why_gone;
} notice;

static gw_value *deliver(gw_task *task)
{
    const notice *self = (const notice *)task;
    gw_scope *scope = &task->scope;
    if (gw_ok(scope))
        self->watch.watcher(scope, &self->member->peer, self->why_gone, self->watch.data);
    if (!gw_ok(scope) && !task->interruption)
        gw_log_at(&scope->node->log, GW_LOG_WARNING, "the watcher failed for %s: %s",
                  self->member->name, scope->error.text);
    return NULL;
}

static bool tell(gw_node *node, gw_watch watch, const gw_member *member)
{
    static const gw_task_type type = {.work = deliver, .goes_first = true};
    if (member->id == node->id || node->stage >= GW_NODE_CLOSING)
        return true;
    gw_scope parent = {.node = node, .spans = &node->spans, .deadline = GW_NEVER};
    gw_scope_take_node_device(&parent);
    notice *news = gw_task_create(&parent, &type, sizeof *news);
    if (!news)
        return false;
    news->watch = watch;
    news->member = member;
    if (member->is_gone)
        news->why_gone = member->why_gone ? member->why_gone : "it left or died";
    gw_task_count(&news->task);
    gw_task_take_turn(&news->task, WATCHERS_TURN);
    gw_task_release_hold(&news->task);
    return true;
}

void gw_tell_watchers(gw_node *node, const gw_member *member)
{
    for (size_t i = 0; i < node->members.watches.count; i++) {
        if (!tell(node, node->members.watches.items[i], member))
            gw_log_at(&node->log, GW_LOG_WARNING, "out of memory: a watcher misses news of %s",
                      member->name);
    }
}

gw_status gw_node_watch(gw_node *node, gw_watcher *watcher, void *data)
{
    if (!node)
        return gw_error_repeat_last();
    gw_error error = {0};
    gw_watch watch = {watcher, data};
    pthread_mutex_lock(&node->lock);
    if (!watcher)
        gw_error_set(&error, GW_ERR_INVALID, "the watcher is NULL");
    else if (!GW_PUSH(node->members.watches, watch))
        gw_error_no_memory(&error);
    gw_dict_walk walk = {.dict = &node->members.by_id};
    for (gw_dict_entry *entry; error.status == GW_OK && (entry = gw_dict_next(&walk));) {
        const gw_member *member = entry->value;
        if (!member->is_gone && !tell(node, watch, member))
            gw_error_no_memory(&error);
    }
    pthread_mutex_unlock(&node->lock);
    return gw_error_report(&error);
}
