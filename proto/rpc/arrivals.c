#include "proto/rpc/arrivals.h"

typedef struct arrival {
    gw_id id;
    gw_task *request;
    gw_future *future; /* held */
    gw_value *result;  /* held */
    struct arrival *next;
} arrival;

static bool add(gw_node *node, arrival given, gw_error *error)
{
    if (!gw_node_can_reach_locked(node, (uint32_t)given.id.node, error))
        return false;
    arrival *kept = malloc(sizeof *kept);
    if (!kept || !gw_dict_put(&node->arrivals, GW_KEY_OF(given.id), kept)) {
        free(kept);
        return gw_error_no_memory(error);
    }
    *kept = given;
    gw_object_retain(kept->future);
    gw_keep(kept->result);
    return true;
}

void gw_arrivals_add_reply(gw_scope *scope, uint32_t from, uint64_t transfer, gw_future *future,
                           gw_value *result)
{
    pthread_mutex_lock(&scope->node->lock);
    if (gw_ok(scope))
        add(scope->node, (arrival){.id = {from, transfer}, .future = future, .result = result},
            &scope->error);
    pthread_mutex_unlock(&scope->node->lock);
}

void gw_arrivals_add_request(gw_node *node, uint32_t from, uint64_t transfer, gw_task *task)
{
    task->holds +=
        add(node, (arrival){.id = {from, transfer}, .request = task}, &task->scope.error);
}

static void free_all(arrival *first)
{
    for (arrival *next; first; first = next) {
        next = first->next;
        gw_object_release(first->future);
        gw_release(first->result);
        free(first);
    }
}

void gw_arrivals_complete(gw_node *node, uint32_t from, uint64_t transfer)
{
    gw_id id = {from, transfer};
    pthread_mutex_lock(&node->lock);
    arrival *whole = gw_dict_remove(&node->arrivals, GW_KEY_OF(id));
    if (whole && whole->request)
        whole->request->cause.arrived = gw_now();
    if (whole && whole->request)
        gw_task_release_hold(whole->request);
    else if (whole)
        gw_future_finish_locked(whole->future, whole->result, NULL);
    pthread_mutex_unlock(&node->lock);
    free_all(whole);
}

void gw_arrivals_abandon(gw_node *node, uint32_t from)
{
    arrival *abandoned = NULL;
    pthread_mutex_lock(&node->lock);
    gw_dict_walk walk = {.dict = &node->arrivals};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        arrival *each = entry->value;
        if (from && each->id.node != from)
            continue;
        gw_dict_remove(&node->arrivals, GW_KEY_OF(each->id));
        if (each->request) {
            gw_task_interrupt(each->request, from ? GW_ERR_PEER_LOST : GW_ERR_CLOSED);
            gw_task_release_hold(each->request);
        }
        each->next = abandoned;
        abandoned = each;
    }
    pthread_mutex_unlock(&node->lock);
    free_all(abandoned);
}
