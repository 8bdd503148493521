#include "autograd/saved.h"

#include "autograd/recording.h"
#include "kernels/device.h"

static gw_value *run_hook(gw_scope *scope, gw_transform *hook, void *data, gw_value *value,
                          const char *name)
{
    gw_scope aside;
    gw_scope_init_aside(&aside, scope);
    /* A view with no history, through which a change in place is still noticed. */
    gw_value *given = gw_if_tensor(value) ? gw_op_run(&aside, GW_OP_detach, GW_ARGS(value)) : value;
    gw_value *result = gw_ok(&aside) ? hook(&aside, given, data) : NULL;
    if (!result)
        gw_fail(&aside, GW_ERR_INVALID, "it returned NULL");
    gw_error_locate(&aside.error, "the %s hook", name);
    return gw_scope_leave_child(&aside, scope, result);
}

void gw_save(gw_scope *scope, gw_saved *slot, gw_value *value, bool is_read)
{
    const gw_tensor *tensor = gw_if_tensor(value);
    const gw_modes *modes = scope->modes;
    if (!tensor) {
        slot->value = gw_keep(value);
        return;
    }
    slot->layout = tensor->layout;
    slot->is_tensor = true;
    slot->is_read = is_read;
    if (!is_read)
        return;
    gw_scope packing; /* so that the slot is left as the one holder */
    gw_scope_init_child(&packing, scope);
    if (modes && modes->pack)
        value = run_hook(&packing, modes->pack, modes->pack_data, value, "pack");
    slot->value = gw_keep(value);
    slot->version = gw_if_tensor(value) ? ((const gw_tensor *)value)->root->version : 0;
    gw_scope_leave_child(&packing, scope, NULL);
}

static gw_value *restore(gw_scope *scope, const gw_saved *slot, const gw_modes *modes)
{
    const gw_tensor *kept = gw_if_tensor(slot->value);
    if (!slot->is_tensor)
        return slot->value;
    if (!slot->is_read)
        return (gw_value *)gw_tensor_outline(scope, &slot->layout);
    if (!slot->value)
        return gw_fail(scope, GW_ERR_INVALID,
                       "an earlier pass has freed the values that it saved: see .retain_graph");
    if (kept && kept->root->version != slot->version)
        return gw_fail(scope, GW_ERR_INVALID, "the %s that it saved has since been changed by %s",
                       GW_SHOW(&slot->layout), kept->root->last_writer);
    if (!modes || !modes->unpack)
        return slot->value;
    gw_value *unpacked = run_hook(scope, modes->unpack, modes->pack_data, slot->value, "unpack");
    const gw_tensor *tensor = gw_if_tensor(unpacked);
    if (unpacked && !(tensor && gw_layout_equal(&tensor->layout, &slot->layout)))
        return gw_fail(scope, GW_ERR_INVALID, "the unpack hook gave %s for %s",
                       tensor ? GW_SHOW(&tensor->layout) : gw_value_describe(unpacked),
                       GW_SHOW(&slot->layout));
    return (gw_value *)gw_moved(scope, tensor, slot->layout.device);
}

gw_args gw_restore(gw_scope *scope, const gw_entry *entry)
{
    gw_row values = {.scope = scope};
    for (size_t i = 0; i < entry->saved_count && gw_ok(scope); i++)
        gw_row_add(&values, restore(scope, &entry->saved[i], entry->modes));
    return gw_row_args(&values);
}

void gw_free_saved(gw_entry *entry)
{
    for (gw_saved *slot = entry->saved; slot < entry->saved + entry->saved_count; slot++) {
        if (slot->is_read) {
            gw_release(slot->value);
            slot->value = NULL;
        }
    }
}
