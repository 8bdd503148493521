#include "proto/store/locks.h"

#include "base/patience.h"
#include "proto/store/records.h"

enum { PAUSE_MS = 10 };

/* Gives the revision of the record once nobody but `excepted` holds it. */
static int64_t await_free(gw_scope *scope, const char *key, uint32_t excepted)
{
    for (int64_t revision = 0; gw_ok(scope); gw_pool_pause(scope, PAUSE_MS)) {
        gw_scope look;
        gw_scope_init_child(&look, scope);
        gw_stored record = gw_store_get(&look, key);
        revision = record.revision;
        uint32_t holder = revision ? (uint32_t)gw_as_int(&look, record.value) : 0;
        gw_scope_leave_child(&look, scope, NULL);
        if (!holder || holder == excepted || gw_node_is_gone(scope->node, holder))
            return revision;
        if (gw_deadline_after(2 * (int64_t)PAUSE_MS) >= scope->deadline)
            gw_fail(scope, GW_ERR_TIMEOUT, "the deadline came while %s was still %s",
                    gw_node_name_of(scope->node, holder), key);
    }
    return 0;
}

void gw_store_await_unlocked(gw_scope *scope, const char *key)
{
    if (gw_ok(scope))
        await_free(scope, key, scope->node->id);
}

void gw_store_unlock(gw_node *node, const char *key)
{
    gw_scope scope;
    gw_scope_init_on(&scope, node);
    gw_patience patience = {0};
    do {
        gw_stored record = gw_store_get(&scope, key);
        if (record.revision && gw_as_int(&scope, record.value) == node->id)
            gw_store_swap(&scope, key, record.revision, gw_nil(&scope));
    } while (gw_outwait_shortage(&patience, &scope.error));
    gw_scope_clear(&scope);
}

static void unlock_at_end(gw_scope *scope, void *key)
{
    gw_store_unlock(scope->node, key);
}

void gw_store_lock(gw_scope *scope, const char *key)
{
    if (gw_ok(scope) && !GW_RESERVE(scope->at_end, 1))
        gw_scope_no_memory(scope);
    for (bool is_held = false; !is_held && gw_ok(scope);) {
        int64_t revision = await_free(scope, key, 0);
        if (!gw_ok(scope))
            return;
        /* With no answer it may be held, and only letting go settles that. */
        is_held =
            gw_store_swap(scope, key, revision, gw_int(scope, scope->node->id)) || !gw_ok(scope);
        if (is_held)
            scope->at_end.items[scope->at_end.count++] =
                (gw_scope_cleanup){unlock_at_end, (void *)key};
    }
}

void gw_store_lock_from_start(gw_scope *scope, const char *key)
{
    gw_records_preset(scope, key, gw_int(scope, GW_FOUNDER));
}
