#include "rref/reference.h"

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
    return checked ? ((const gw_reference_type *)checked->extension.type)->fetch(scope, checked)
                   : NULL;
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
    if (!gw_node_member(scope->node, checked->owner))
        gw_node_catch_up(scope);
    return gw_ok(scope) ? gw_node_name_of(scope->node, checked->owner) : "";
}

gw_value *gw_local(gw_scope *scope, gw_value *reference)
{
    gw_reference *checked = gw_as_reference(scope, reference);
    if (checked && checked->owner != scope->node->id)
        gw_fail(scope, GW_ERR_INVALID, "the value is on %s, not here; gw_fetch brings a copy",
                gw_owner(scope, reference));
    return gw_fetch(scope, reference);
}
