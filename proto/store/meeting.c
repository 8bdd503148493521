#include "proto/store/meeting.h"

#include "proto/rpc/call.h"
#include "proto/store/barrier.h"

/* How many barriers this node has entered, by the hash of their members. */
typedef struct entries {
    pthread_mutex_t lock;
    gw_dict counts;
} entries;

static void forget_entries(gw_node *node, void *state, gw_error *error)
{
    (void)node, (void)error;
    entries *self = state;
    pthread_mutex_lock(&self->lock);
    gw_dict_clear(&self->counts, free);
    pthread_mutex_unlock(&self->lock);
}

static const gw_service entries_service = {.size = sizeof(entries), .on_close = forget_entries};

/* 0 where no head can follow another. */
static int64_t count_entry(gw_scope *scope, gw_args ids)
{
    if (!gw_ok(scope) || !gw_job_has_archive(scope->node))
        return 0;
    uint64_t hash = 0;
    for (size_t i = 0; i < ids.count; i++) {
        int64_t id = gw_as_int(scope, ids.items[i]);
        hash += gw_hash(GW_KEY_OF(id));
    }
    entries *state = gw_node_service(scope->node, &entries_service);
    pthread_mutex_lock(&state->lock);
    int64_t *count = gw_dict_get(&state->counts, GW_KEY_OF(hash));
    if (!count && (count = calloc(1, sizeof *count)) &&
        !gw_dict_put(&state->counts, GW_KEY_OF(hash), count)) {
        free(count);
        count = NULL;
    }
    int64_t entered = count ? ++*count : 0;
    pthread_mutex_unlock(&state->lock);
    return gw_ok(scope) ? entered : 0;
}

static bool has_lost_one(gw_node *node, const gw_value *ids)
{
    const gw_sequence *list = (const gw_sequence *)ids;
    for (size_t i = 0; i < list->count; i++) {
        if (gw_node_is_gone(node, (uint32_t)((const gw_scalar *)list->items[i])->integer))
            return true;
    }
    return false;
}

static gw_value *enter(gw_scope *scope, gw_value *ids, uint32_t tag, gw_value *contribution)
{
    /* Other tags are used once. */
    int64_t entered = tag < GW_FIRST_FREE_TAG ? count_entry(scope, gw_items(scope, ids)) : 0;
    gw_scope call;
    gw_scope_init_child(&call, scope);
    call.deadline = gw_call_deadline(scope);
    call.has_deadline = true;
    gw_value *result = NULL;
    for (bool is_repeat = false;
         !is_repeat || (entered && !gw_ok(&call) && !has_lost_one(call.node, ids) &&
                        gw_head_may_have_moved(scope, &call, call.deadline));
         is_repeat = true) {
        gw_args args = GW_ARGS(
            [GW_BARRIER_MEMBERS] = ids,
            [GW_BARRIER_CONTRIBUTION] = contribution ? contribution : gw_nil(&call),
            [GW_BARRIER_TAG] = gw_int(&call, tag), [GW_BARRIER_ENTERED] = gw_int(&call, entered),
            [GW_BARRIER_IS_REPEAT] = gw_bool(&call, is_repeat),
            [GW_BARRIER_IS_PLAIN] = gw_bool(&call, !contribution));
        result = gw_call_and_wait(&call, call.node->head, GW_BARRIER, args, GW_AS_CONTROL);
    }
    return gw_scope_leave_child(&call, scope, result);
}

static gw_value *meet(gw_scope *scope, gw_value *members, gw_value *contribution)
{
    if (!gw_node_of(scope))
        return NULL;
    gw_scope call;
    gw_scope_init_child(&call, scope);
    gw_row ids = {.scope = &call};
    if (gw_kind_of(members) == GW_NIL) {
        gw_node_catch_up(&call);
        gw_member_list workers = gw_node_list(&call, GW_ROLE_WORKER);
        for (size_t i = 0; i < workers.count; i++)
            gw_row_add(&ids, gw_int(&call, workers.items[i]->id));
    } else {
        gw_args names = gw_items(&call, members);
        for (size_t i = 0; i < names.count; i++)
            gw_row_add(&ids, gw_int(&call, gw_node_find(&call, gw_string_arg(&call, names, i))));
    }
    gw_value *result = enter(&call, gw_list(&call, gw_row_args(&ids)), 0, contribution);
    return gw_scope_leave_child(&call, scope, result);
}

gw_value *gw_exchange_among(gw_scope *scope, gw_value *ids, uint32_t tag, gw_value *contribution)
{
    return gw_values_present(scope, GW_ARGS(contribution)) ? enter(scope, ids, tag, contribution)
                                                           : NULL;
}

void gw_barrier(gw_scope *scope, gw_value *members)
{
    meet(scope, members, NULL);
}

gw_value *gw_exchange(gw_scope *scope, gw_value *members, gw_value *contribution)
{
    return gw_values_present(scope, GW_ARGS(contribution)) ? meet(scope, members, contribution)
                                                           : NULL;
}

bool gw_meetings_attach(gw_node *node, gw_error *error)
{
    return gw_node_attach(node, &entries_service, error) != NULL;
}
