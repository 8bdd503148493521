/* The program's own scopes. They are opened in this layer because one may open a context. */
#include "autograd/recording.h"
#include "base/options.h"

#include <inttypes.h>

/* Nothing writes to a scope that has failed, so all threads can share this one. */
static gw_scope out_of_memory = {.error = {.status = GW_ERR_NO_MEMORY, .text = "out of memory"}};

static void set_modes(gw_scope *scope, const gw_scope_options *given)
{
    gw_modes *modes = gw_scope_own_modes(scope);
    if (!modes)
        return;
    if (given->meta)
        gw_start_tally(scope, &modes->meta_bytes);
    if (given->detect_anomalies)
        gw_start_tally(scope, &modes->checked_ops);
    if (given->label)
        gw_modes_add_label(modes, given->label);
}

static gw_scope *apply(gw_scope *scope, const gw_scope_options *options)
{
    gw_scope_options given = GW_SCOPE_OPTIONS();
    gw_options_read(&given, options, "GW_SCOPE_OPTIONS", &scope->error);
    if (given.timeout_ms < GW_TIMEOUT_DEFAULT) {
        gw_fail(scope, GW_ERR_INVALID, "a timeout cannot be %" PRId64 " ms", given.timeout_ms);
    } else if (given.timeout_ms != GW_TIMEOUT_DEFAULT) {
        scope->has_deadline = true;
        scope->deadline = gw_earlier(scope->deadline, gw_deadline_after(given.timeout_ms));
    }
    if (given.record_gradients && given.no_grad)
        gw_fail(scope, GW_ERR_INVALID, "a scope cannot have both .record_gradients and .no_grad");
    if (given.no_grad && scope->modes && scope->modes->phase == GW_DESCRIBING)
        gw_fail(scope, GW_ERR_INVALID, ".no_grad cannot be described: use gw_detach");
    if (given.record_gradients)
        gw_context_resume(scope);
    if (given.record_gradients && !scope->context && gw_ok(scope))
        gw_context_open(scope);
    if (given.no_grad)
        gw_context_pause(scope);
    if (given.meta || given.detect_anomalies || given.label)
        set_modes(scope, &given);
    return scope;
}

gw_scope *gw_scope_begin(gw_node *node, const gw_scope_options *options)
{
    gw_scope *scope = malloc(sizeof *scope);
    if (!scope)
        return &out_of_memory;
    gw_scope_init(scope, node, node ? &node->spans : NULL);
    return apply(scope, options);
}

gw_scope *gw_scope_nest(gw_scope *parent, const gw_scope_options *options)
{
    gw_scope *scope = parent ? malloc(sizeof *scope) : gw_scope_begin(NULL, NULL);
    if (!scope)
        return &out_of_memory;
    if (parent)
        gw_scope_init_child(scope, parent);
    else
        gw_fail(scope, GW_ERR_INVALID, "the parent scope is NULL");
    return apply(scope, options);
}

gw_status gw_scope_end(gw_scope *scope)
{
    if (!scope || scope == &out_of_memory)
        return gw_scope_status(scope);
    gw_scope_clear(scope);
    gw_status status = gw_scope_status(scope);
    free(scope);
    return status;
}

gw_value *gw_scope_return(gw_scope *scope, gw_scope *to, gw_value *result)
{
    if (!scope || scope == to)
        return gw_fail(to, GW_ERR_INVALID, "the scope to end is %s",
                       scope ? "the one to return to" : "NULL");
    result = gw_ok(scope) ? gw_keep_in(to, result) : NULL;
    if (scope != &out_of_memory)
        gw_scope_clear(scope);
    gw_scope_fail_with(to, &scope->error);
    if (scope != &out_of_memory)
        free(scope);
    return gw_ok(to) ? result : NULL;
}
