#include "base/scope.h"

#include <stdalign.h>
#include <stdio.h>

void gw_scope_init(gw_scope *scope, gw_node *node, gw_spans *spans)
{
    /* Field by field, so that each call does not pay for zeroing the error's text. */
    scope->node = gw_object_retain(node);
    scope->context = NULL;
    scope->modes = NULL;
    scope->spans = spans;
    scope->deadline = GW_NEVER;
    scope->has_deadline = scope->is_tasks_own = scope->is_step = scope->is_in_step = false;
    scope->retains_graph = false;
    scope->device = scope->traces = 0;
    scope->task = (gw_id){0};
    scope->owned.items = NULL;
    scope->owned.count = scope->owned.capacity = 0;
    scope->at_end.items = NULL;
    scope->at_end.count = scope->at_end.capacity = 0;
    scope->error.status = GW_OK;
}

void gw_scope_init_child(gw_scope *scope, const gw_scope *parent)
{
    gw_scope_init(scope, parent->node, parent->spans);
    scope->context = gw_object_retain(parent->context);
    scope->modes = gw_object_retain(parent->modes);
    scope->deadline = parent->deadline;
    scope->has_deadline = parent->has_deadline;
    scope->is_in_step = parent->is_in_step;
    scope->device = parent->device;
    scope->traces = parent->traces;
    scope->task = parent->task;
    gw_error_copy(&scope->error, &parent->error);
}

void gw_scope_clear(gw_scope *scope)
{
    while (scope->at_end.count) {
        gw_scope_cleanup cleanup = scope->at_end.items[--scope->at_end.count];
        cleanup.run(scope, cleanup.argument);
    }
    while (scope->owned.count)
        gw_object_release(scope->owned.items[--scope->owned.count]);
    GW_CLEAR(scope->at_end);
    GW_CLEAR(scope->owned);
    gw_object_release(scope->modes);
    gw_object_release(scope->context);
    gw_object_release(scope->node);
    scope->context = scope->node = NULL;
    scope->modes = NULL;
}

void *gw_scope_leave_child(gw_scope *child, gw_scope *parent, void *result)
{
    gw_scope_fail_with(parent, &child->error);
    result = result ? gw_scope_own(parent, gw_object_retain(result)) : NULL;
    gw_scope_clear(child);
    return result;
}

gw_status gw_scope_status(const gw_scope *scope)
{
    static const gw_error missing = {.status = GW_ERR_INVALID, .text = "the scope is NULL"};
    return gw_error_report(scope ? &scope->error : &missing);
}

gw_value *gw_fail(gw_scope *scope, gw_status status, const char *format, ...)
{
    if (!scope)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    gw_error_setv(&scope->error, status, format, arguments);
    va_end(arguments);
    return NULL;
}

void *gw_scope_no_memory(gw_scope *scope)
{
    if (scope)
        gw_error_no_memory(&scope->error);
    return NULL;
}

void *gw_scope_fail_with(gw_scope *scope, const gw_error *cause)
{
    if (scope)
        gw_error_copy(&scope->error, cause);
    return NULL;
}

void *gw_scope_own(gw_scope *scope, void *object)
{
    if (object && gw_ok(scope) && GW_PUSH(scope->owned, object))
        return object;
    gw_object_release(object);
    return gw_scope_no_memory(scope);
}

void *gw_scope_create(gw_scope *scope, size_t size, void (*destroy)(void *self))
{
    /* Room first, so that `destroy` never meets an object that its maker has not filled in. */
    if (!gw_ok(scope) || !GW_RESERVE(scope->owned, 1))
        return gw_scope_no_memory(scope);
    return gw_scope_own(scope, gw_object_create(size, destroy));
}

void *gw_scope_allocate(gw_scope *scope, size_t count, size_t item_size)
{
    struct block {
        gw_object object;
        alignas(max_align_t) char bytes[];
    } * block;
    if (count > SIZE_MAX / 2 / item_size)
        return gw_scope_no_memory(scope);
    block = gw_scope_create(scope, sizeof *block + count * item_size, NULL);
    return block ? block->bytes : NULL;
}

const char *gw_scope_print(gw_scope *scope, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = size ? gw_scope_allocate(scope, size, 1) : gw_scope_no_memory(scope);
    if (!text)
        return "";
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

bool gw_scope_at_end(gw_scope *scope, void (*run)(gw_scope *, void *), void *argument)
{
    if (gw_ok(scope) && GW_PUSH(scope->at_end, (gw_scope_cleanup){run, argument}))
        return true;
    gw_scope_no_memory(scope);
    return false;
}

void gw_scope_make_plain(gw_scope *scope)
{
    gw_object_release(scope->context);
    gw_object_release(scope->modes);
    scope->context = NULL;
    scope->modes = NULL;
    scope->device = 0;
}
