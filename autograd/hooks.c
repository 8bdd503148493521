#include "autograd/hooks.h"

#include "autograd/apply.h"
#include "autograd/gradients.h"
#include "autograd/recording.h"
#include "kernels/sparse.h"

static void add_hook(gw_scope *scope, gw_value *value, gw_hook hook)
{
    gw_context *context = gw_context_of(scope);
    gw_tensor *tensor = gw_as_tensor(scope, gw_up_to_date(scope, value));
    if (!hook.on_tensor && !hook.on_op)
        gw_fail(scope, GW_ERR_INVALID, "the hook is NULL");
    if (!context || !tensor || !gw_context_lock_backward(scope, context))
        return;
    pthread_mutex_lock(&context->lock);
    gw_entry *entry = gw_tape_track(scope, &context->tape, tensor);
    pthread_mutex_unlock(&context->lock);
    if (entry && hook.on_op && entry->kind == GW_ENTRY_OUTPUT)
        entry = entry->inputs[0];
    if (!entry)
        gw_fail(scope, GW_ERR_INVALID,
                "%s has no gradient in this context, so it cannot have a hook",
                GW_SHOW(&tensor->layout));
    else if (hook.on_op && entry->kind != GW_ENTRY_OP)
        gw_fail(scope, GW_ERR_INVALID, "no op on this node gave %s, so it cannot have an op's hook",
                GW_SHOW(&tensor->layout));
    else if (!GW_PUSH(entry->hooks, hook))
        gw_scope_no_memory(scope);
    gw_context_unlock_backward(context);
}

void gw_hook_tensor(gw_scope *scope, gw_value *tensor, gw_tensor_hook *hook, void *data)
{
    add_hook(scope, tensor, (gw_hook){.on_tensor = hook, .data = data});
}

void gw_hook_op(gw_scope *scope, gw_value *result, gw_op_hook *hook, void *data)
{
    add_hook(scope, result, (gw_hook){.on_op = hook, .data = data});
}

static gw_entry *entry_if_used(gw_context *context, const gw_tensor *leaf)
{
    pthread_mutex_lock(&context->lock);
    gw_entry *entry = gw_tape_find(&context->tape, leaf);
    pthread_mutex_unlock(&context->lock);
    return entry;
}

bool gw_hook_if_used(gw_scope *scope, gw_tensor *leaf, gw_tensor_hook *hook, void *data)
{
    if (!gw_ok(scope) || !entry_if_used(scope->context, leaf))
        return false;
    gw_hook_tensor(scope, &leaf->value, hook, data);
    return gw_ok(scope);
}

void gw_unhook(gw_context *context, const gw_tensor *leaf, const void *data)
{
    gw_scope locking;
    gw_scope_init(&locking, NULL, NULL);
    gw_entry *entry = entry_if_used(context, leaf);
    if (entry && gw_context_lock_backward(&locking, context)) {
        size_t kept = 0;
        GW_EACH_OF (const gw_hook, hook, entry->hooks) {
            if (hook->data != data)
                entry->hooks.items[kept++] = *hook;
        }
        entry->hooks.count = kept;
        gw_context_unlock_backward(context);
    }
    gw_scope_clear(&locking);
}

void gw_hook_saved(gw_scope *scope, gw_transform *pack, gw_transform *unpack, void *data)
{
    if (!pack != !unpack)
        gw_fail(scope, GW_ERR_INVALID, "saved tensors need both hooks, to pack and to unpack");
    gw_modes *modes = gw_scope_own_modes(scope);
    if (modes) {
        modes->pack = pack;
        modes->unpack = unpack;
        modes->pack_data = data;
    }
}

void gw_run_tensor_hooks(gw_scope *scope, const gw_entry *entry, gw_value **gradient)
{
    for (size_t i = 0; i < entry->hooks.count && gw_ok(scope); i++) {
        const gw_hook *hook = &entry->hooks.items[i];
        if (!hook->on_tensor)
            continue;
        gw_scope aside;
        gw_scope_init_aside(&aside, scope);
        gw_value *given = gw_gradient_copy(&aside, *gradient);
        gw_value *other = given ? hook->on_tensor(&aside, given, hook->data) : NULL;
        if (other && gw_gradient_fits(&aside, other, &entry->layout) &&
            (other = gw_gradient_copy(&aside,
                                      gw_moved_if_tensor(&aside, other, entry->layout.device)))) {
            gw_release(*gradient);
            *gradient = gw_keep(other);
        }
        gw_error_locate(&aside.error, "a hook on %s", GW_SHOW(&entry->layout));
        gw_scope_leave_child(&aside, scope, NULL);
    }
}

gw_args gw_accept_gradients(gw_scope *scope, const gw_entry *entry, gw_value *list)
{
    if (gw_kind_of(list) != GW_LIST || gw_items(scope, list).count != entry->input_count)
        gw_fail(scope, GW_ERR_INVALID,
                "expected a list with a gradient or nil for each of %zu arguments, got %s",
                entry->input_count,
                gw_kind_of(list) == GW_LIST ? "another number" : gw_value_describe(list));
    gw_args gradients = gw_items(scope, list);
    for (size_t i = 0; i < gradients.count && gw_ok(scope); i++) {
        if (entry->inputs[i] && gradients.items[i]->kind != GW_NIL &&
            !gw_gradient_fits(scope, gradients.items[i], &entry->inputs[i]->layout))
            gw_error_locate(&scope->error, "argument %zu", i);
    }
    return gw_items(scope, gw_gradient_copy(scope, list));
}

gw_args gw_run_op_hooks(gw_scope *scope, const gw_entry *entry, gw_value *gradient,
                        gw_args input_gradients)
{
    for (size_t i = 0; i < entry->hooks.count && gw_ok(scope); i++) {
        const gw_hook *hook = &entry->hooks.items[i];
        if (!hook->on_op)
            continue;
        gw_scope aside;
        gw_scope_init_aside(&aside, scope);
        gw_value *given = gw_gradient_copy(&aside, gradient);
        gw_args inputs =
            gw_items(&aside, gw_gradient_copy(&aside, gw_list(&aside, input_gradients)));
        gw_value *others = gw_ok(&aside) ? hook->on_op(&aside, given, inputs, hook->data) : NULL;
        if (gw_scope_leave_child(&aside, scope, others))
            input_gradients = gw_accept_gradients(scope, entry, others);
        gw_error_locate(&scope->error, "its hook");
    }
    return input_gradients;
}
