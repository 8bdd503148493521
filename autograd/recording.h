/* A scope's use of its context: whether it records, and adding to the tape. */
#pragma once

#include "autograd/context.h"

/* Under .no_grad the scope has no context, and its modes keep the one that it would have. */
static inline bool gw_context_is_paused(const gw_scope *scope)
{
    return scope->modes && scope->modes->paused_context;
}
void gw_context_pause(gw_scope *scope);
void gw_context_resume(gw_scope *scope);

/* A child for the program's own code within an op or a pass: it has no context and no hooks. */
void gw_scope_init_aside(gw_scope *scope, const gw_scope *parent);

/* In the scope's context. False for NULL. */
static inline bool gw_has_gradient(const gw_scope *scope, const gw_tensor *tensor)
{
    const gw_context *context = scope->context;
    return context && tensor &&
           (tensor->history.leaf || tensor->history.tape == context->tape.serial);
}

/* An entry for an op on these arguments, or NULL if none of them has a gradient. Always pass it on
 * to gw_record. */
gw_entry *gw_entry_for(gw_scope *scope, gw_args args, size_t saved_count);
/* Takes the entry, even in a scope that has failed. The tensor is as gw_tape_add's. */
void gw_record(gw_scope *scope, gw_entry *entry, gw_tensor *tensor);
