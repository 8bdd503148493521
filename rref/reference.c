#include "rref/reference.h"

#include "rref/instance.h"
#include "rref/remote.h"

void *gw_reference_create(gw_scope *scope, const gw_reference_type *type, uint32_t owner,
                          size_t size, void (*destroy)(void *self))
{
    gw_reference *reference = gw_value_create(scope, GW_REFERENCE, size, destroy);
    if (reference) {
        reference->extension.type = &type->wire;
        reference->extension.node = gw_object_retain(scope->node);
        reference->owner = owner;
    }
    return reference;
}

gw_reference *gw_as_reference(gw_scope *scope, gw_value *value)
{
    if (!gw_value_expect(scope, value, GW_REFERENCE) || !gw_node_of(scope))
        return NULL;
    gw_reference *reference = (gw_reference *)value;
    if (reference->extension.node == scope->node)
        return reference;
    gw_fail(scope, GW_ERR_INVALID, "the reference is held by another node");
    return NULL;
}

gw_future *gw_fetch_async(gw_scope *scope, gw_value *reference)
{
    gw_reference *checked = gw_as_reference(scope, reference);
    return checked ? gw_reference_type_of(checked)->fetch(scope, checked) : NULL;
}

gw_value *gw_fetch(gw_scope *scope, gw_value *reference)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope fetch;
    gw_scope_init_child(&fetch, scope);
    return gw_scope_leave_child(&fetch, scope, gw_wait(&fetch, gw_fetch_async(&fetch, reference)));
}

const char *gw_owner(gw_scope *scope, gw_value *reference)
{
    gw_reference *checked = gw_as_reference(scope, reference);
    if (!checked)
        return "";
    uint32_t owner = gw_reference_node(scope, checked);
    if (!gw_node_member(scope->node, owner))
        gw_node_catch_up(scope);
    return gw_ok(scope) ? gw_node_name_of(scope->node, owner) : "";
}

gw_value *gw_local(gw_scope *scope, gw_value *reference)
{
    gw_reference *checked = gw_as_reference(scope, reference);
    if (checked && gw_reference_node(scope, checked) != scope->node->id)
        gw_fail(scope, GW_ERR_INVALID, "the value is on %s, not here; gw_fetch brings a copy",
                gw_owner(scope, reference));
    gw_value *at_hand = gw_ok(scope) ? gw_peek(scope, checked) : NULL;
    if (at_hand && !gw_is_instance(at_hand))
        return at_hand;
    /* A fetch that has to wait gives a copy. */
    gw_value *fetched = gw_fetch(scope, reference);
    at_hand = fetched ? gw_peek(scope, checked) : NULL;
    return at_hand ? at_hand : fetched;
}

typedef struct fetching {
    gw_args args;
    gw_function *then;
    void *data;
    gw_future *futures[]; /* one for each reference */
} fetching;

static gw_value *go_on(gw_scope *scope, gw_future *unused, void *data)
{
    (void)unused;
    const fetching *all = data;
    gw_row fetched = {.scope = scope};
    for (size_t i = 0, next = 0; i < all->args.count && gw_ok(scope); i++) {
        gw_value *given = all->args.items[i];
        gw_row_add(&fetched,
                   given->kind == GW_REFERENCE ? gw_wait(scope, all->futures[next++]) : given);
    }
    return gw_ok(scope) ? all->then(scope, gw_row_args(&fetched), all->data) : NULL;
}

gw_value *gw_with_fetched(gw_scope *scope, gw_args args, gw_function *then, void *data)
{
    fetching *all = gw_scope_allocate(scope, 1, sizeof *all + args.count * sizeof(gw_future *));
    if (!all)
        return NULL;
    *all = (fetching){args, then, data};
    size_t count = 0;
    bool are_here = true;
    for (size_t i = 0; i < args.count && gw_ok(scope); i++) {
        if (args.items[i]->kind == GW_REFERENCE) {
            gw_future *future = all->futures[count++] = gw_fetch_async(scope, args.items[i]);
            are_here = are_here && gw_future_done(future);
        }
    }
    if (are_here)
        return go_on(scope, NULL, all);
    return gw_defer(
        scope, gw_then(scope, gw_when_all(scope, (gw_futures){count, all->futures}), go_on, all));
}
