#include "base/modes.h"

#include "base/scope.h"

#include <string.h>

int64_t gw_tally_add(gw_tally *tally, int64_t amount)
{
    int64_t now = atomic_fetch_add(&tally->now, amount) + amount;
    int64_t peak = tally->peak;
    while (now > peak && !atomic_compare_exchange_weak(&tally->peak, &peak, now))
        continue;
    return now;
}

static void destroy_modes(void *self)
{
    gw_modes *modes = self;
    gw_object_release(modes->paused_context);
    gw_object_release(modes->meta_bytes);
    gw_object_release(modes->checked_ops);
}

gw_modes *gw_scope_own_modes(gw_scope *scope)
{
    gw_modes *own = gw_ok(scope) ? gw_object_create(sizeof *own, destroy_modes) : NULL;
    if (!own)
        return gw_scope_no_memory(scope);
    gw_modes *shared = scope->modes;
    if (shared) {
        own->paused_context = gw_object_retain(shared->paused_context);
        own->meta_bytes = gw_object_retain(shared->meta_bytes);
        own->checked_ops = gw_object_retain(shared->checked_ops);
        own->pack = shared->pack;
        own->unpack = shared->unpack;
        own->pack_data = shared->pack_data;
        memcpy(own->label, shared->label, sizeof own->label);
    }
    gw_object_release(shared);
    return scope->modes = own;
}
