#include "autograd/recording.h"

void gw_context_pause(gw_scope *scope)
{
    gw_modes *modes = scope->context ? gw_scope_own_modes(scope) : NULL;
    if (modes) {
        modes->paused_context = scope->context;
        scope->context = NULL;
    }
}

void gw_context_resume(gw_scope *scope)
{
    gw_modes *modes = gw_context_is_paused(scope) ? gw_scope_own_modes(scope) : NULL;
    if (modes) {
        scope->context = modes->paused_context;
        modes->paused_context = NULL;
    }
}

void gw_scope_init_aside(gw_scope *scope, const gw_scope *parent)
{
    gw_scope_init_child(scope, parent);
    gw_context_resume(scope);
    gw_object_release(scope->context);
    scope->context = NULL;
    if (scope->modes && scope->modes->pack)
        gw_hook_saved(scope, NULL, NULL, NULL);
}

gw_entry *gw_entry_for(gw_scope *scope, gw_args args, size_t saved_count)
{
    gw_context *context = scope->context;
    size_t first = 0;
    while (first < args.count && !gw_has_gradient(scope, gw_if_tensor(args.items[first])))
        first++;
    gw_entry *entry =
        first < args.count ? gw_entry_create(scope, GW_ENTRY_OP, args.count, saved_count) : NULL;
    if (!entry)
        return NULL;
    entry->modes = gw_object_retain(scope->modes);
    pthread_mutex_lock(&context->lock);
    for (size_t i = first; i < args.count; i++) {
        gw_tensor *tensor = gw_if_tensor(args.items[i]);
        entry->inputs[i] = tensor ? gw_tape_track(scope, &context->tape, tensor) : NULL;
    }
    pthread_mutex_unlock(&context->lock);
    return entry;
}

void gw_record(gw_scope *scope, gw_entry *entry, gw_tensor *tensor)
{
    gw_context *context = scope->context;
    pthread_mutex_lock(&context->lock);
    bool is_added = gw_tape_add(scope, &context->tape, entry, tensor);
    pthread_mutex_unlock(&context->lock);
    if (!is_added)
        gw_entry_destroy(entry);
}
