/* The program's own scopes. They are opened in this layer because one may open a context. */
#include "autograd/context.h"
#include "base/options.h"

#include <inttypes.h>

/* Nothing writes to a scope that has failed, so all threads can share this one. */
static gw_scope out_of_memory = {.error = {.status = GW_ERR_NO_MEMORY, .text = "out of memory"}};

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
    if (given.record_gradients && !scope->context && gw_ok(scope))
        gw_context_open(scope);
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
