#include "rref/slot.h"

struct gw_slot {
    gw_object object;
    pthread_mutex_t lock;
    bool is_filled;
    gw_value *value;
    gw_error *error; /* with neither of these, there was no memory for the error */
    GW_ARRAY(gw_request *) waiters;
};

static void destroy_slot(void *self)
{
    gw_slot *slot = self;
    gw_release(slot->value);
    free(slot->error);
}

gw_slot *gw_slot_create(void)
{
    return gw_object_create(sizeof(gw_slot), destroy_slot);
}

gw_value *gw_slot_peek(gw_scope *scope, gw_slot *slot)
{
    pthread_mutex_lock(&slot->lock);
    gw_value *value = gw_keep(slot->value);
    pthread_mutex_unlock(&slot->lock);
    return value ? gw_scope_own(scope, value) : NULL;
}

static gw_value *contents(gw_scope *scope, gw_slot *slot)
{
    gw_value *value = gw_slot_peek(scope, slot);
    if (value)
        return value;
    return slot->error ? gw_scope_fail_with(scope, slot->error) : gw_scope_no_memory(scope);
}

void gw_slot_fill(void *place, gw_value *value, const gw_error *error)
{
    gw_slot *slot = place;
    pthread_mutex_lock(&slot->lock);
    if (error->status == GW_OK)
        slot->value = gw_keep(value);
    else if ((slot->error = malloc(sizeof *error)))
        *slot->error = *error;
    slot->is_filled = true;
    pthread_mutex_unlock(&slot->lock);
    for (size_t i = 0; i < slot->waiters.count; i++) {
        gw_request *waiter = slot->waiters.items[i];
        gw_request_finish(waiter, contents(&waiter->task.scope, slot));
    }
    GW_CLEAR(slot->waiters);
}

void gw_slot_empty(gw_slot *slot)
{
    pthread_mutex_lock(&slot->lock);
    gw_value *value = slot->value;
    slot->value = NULL;
    pthread_mutex_unlock(&slot->lock);
    gw_release(value);
}

bool gw_slot_change(gw_scope *scope, gw_slot *slot, gw_value_change *change, void *data)
{
    pthread_mutex_lock(&slot->lock);
    bool has_value = slot->value != NULL;
    if (has_value)
        change(scope, &slot->value, data);
    pthread_mutex_unlock(&slot->lock);
    return has_value;
}

gw_value *gw_slot_serve(gw_scope *scope, gw_slot *slot)
{
    pthread_mutex_lock(&slot->lock);
    bool is_filled = slot->is_filled;
    if (!is_filled && !GW_PUSH(slot->waiters, gw_request_defer(scope)))
        gw_scope_no_memory(scope);
    pthread_mutex_unlock(&slot->lock);
    return is_filled ? contents(scope, slot) : NULL;
}
