/* The holder's side of a module: creating or finding a hosted one, and calling any. */
#include "train/module.h"
#include "base/options.h"
#include "base/text.h"
#include "client/parameter.h"
#include "client/placement.h"
#include "train/messages.h"
#include "train/optimizer.h"
#include "train/program.h"

#include <gradwire/object.h>
#include <stdio.h>

typedef struct parameter_name {
    char text[2 * (GW_MAX_PARAMETER_NAME + 1)];
} parameter_name;

static parameter_name name_within(gw_scope *scope, const char *module, gw_value *weight)
{
    parameter_name name;
    snprintf(name.text, sizeof name.text, "%s.%s", module, gw_as_string(scope, weight));
    return name;
}

/* Before anything is created, so that a refusal leaves nothing behind. */
static gw_args check(gw_scope *scope, const char *name, gw_value *description)
{
    gw_program_read(scope, description, 0);
    gw_args weights = gw_items(scope, gw_get(scope, description, "weights"));
    for (size_t i = 0; i < weights.count && gw_ok(scope); i += 2) {
        gw_tensor *first = gw_if_tensor(weights.items[i + 1]);
        if (first && gw_text_check_name(name_within(scope, name, weights.items[i]).text,
                                        GW_MAX_PARAMETER_NAME, "parameter", &scope->error))
            gw_check_first_weights(scope, gw_packed(scope, first));
        if (!gw_ok(scope))
            gw_error_locate(&scope->error, "'%s'", ((const gw_blob *)weights.items[i])->bytes);
    }
    return weights;
}

/* The description with a name in place of each first value, which is enough to compare it by. */
static gw_value *by_names(gw_scope *scope, const char *name, gw_value *description, gw_args weights,
                          uint32_t server)
{
    gw_row handles = {.scope = scope};
    for (size_t i = 0; i < weights.count; i += 2) {
        gw_value *weight = weights.items[i + 1];
        if (weight->kind == GW_TENSOR)
            weight = gw_parameter_handle_for(scope, name_within(scope, name, weights.items[i]).text,
                                             0, server);
        gw_row_extend(&handles, GW_ARGS(weights.items[i], weight));
    }
    return gw_with_weights(scope, description, gw_row_args(&handles));
}

static gw_value *open_on(gw_scope *scope, uint32_t server, const char *name, gw_value *description,
                         gw_value *seed)
{
    return gw_call_and_wait(scope, server, GW_MODULE_OPEN,
                            GW_ARGS(gw_string(scope, name), description, seed), GW_WITHOUT_CONTEXT);
}

/* The module comes last, so that whoever finds it finds its parameters too. */
static gw_value *create(gw_scope *scope, const char *name, const gw_module_options *options)
{
    gw_args weights = check(scope, name, options->description);
    uint32_t server = gw_place_module(scope, name, options->server, GW_CREATING);
    gw_value *existing =
        open_on(scope, server, name, by_names(scope, name, options->description, weights, server),
                gw_nil(scope));
    gw_row handles = {.scope = scope};
    for (size_t i = 0; i < weights.count && gw_ok(scope); i += 2) {
        gw_value *weight = weights.items[i + 1];
        if (weight->kind == GW_TENSOR)
            weight =
                gw_parameter(scope, name_within(scope, name, weights.items[i]).text,
                             &GW_PARAMETER_OPTIONS(.init = weight, .optimizer = options->optimizer,
                                                   .server = gw_node_name_of(scope->node, server),
                                                   .consistency = options->consistency,
                                                   .staleness = options->staleness,
                                                   .members = options->members));
        else if (options->optimizer)
            gw_optimizer_add(scope, options->optimizer, weight);
        gw_row_extend(&handles, GW_ARGS(weights.items[i], weight));
    }
    return gw_kind_of(existing) != GW_NIL
               ? existing
               : open_on(scope, server, name,
                         gw_with_weights(scope, options->description, gw_row_args(&handles)),
                         gw_int(scope, (int64_t)options->seed));
}

static gw_value *attach(gw_scope *scope, const char *name, const gw_module_options *options)
{
    uint32_t server = gw_place_module(scope, name, options->server, GW_FINDING);
    gw_value *module = server ? open_on(scope, server, name, gw_nil(scope), gw_nil(scope)) : NULL;
    if (gw_kind_of(module) == GW_NIL)
        return gw_fail(scope, GW_ERR_NOT_FOUND,
                       "it does not exist, and no .description was given to create it");
    if (options->optimizer)
        gw_optimizer_add(scope, options->optimizer, gw_module_weights(scope, module));
    return module;
}

gw_value *gw_module(gw_scope *scope, const char *name, const gw_module_options *options)
{
    gw_module_options given = GW_MODULE_OPTIONS();
    if (!gw_node_of(scope) ||
        !gw_options_read(&given, options, "GW_MODULE_OPTIONS", &scope->error) ||
        !gw_text_check_name(name, GW_MAX_PARAMETER_NAME, "module", &scope->error))
        return NULL;
    gw_scope opening;
    gw_scope_init_child(&opening, scope);
    gw_value *module = (given.description ? create : attach)(&opening, name, &given);
    gw_error_locate(&opening.error, "module '%s'", name);
    return gw_scope_leave_child(&opening, scope, module);
}

gw_value *gw_forward(gw_scope *scope, gw_value *module, gw_args inputs)
{
    return gw_call_method(scope, module, GW_MODULE_FORWARD, inputs);
}

gw_future *gw_forward_async(gw_scope *scope, gw_value *module, gw_args inputs)
{
    return gw_call_method_async(scope, module, GW_MODULE_FORWARD, inputs);
}

gw_value *gw_forward_remote(gw_scope *scope, gw_value *module, gw_args inputs)
{
    return gw_remote_method(scope, module, GW_MODULE_FORWARD, inputs);
}

gw_value *gw_module_weights(gw_scope *scope, gw_value *module)
{
    return gw_call_method(scope, module, GW_MODULE_WEIGHTS, GW_NO_ARGS);
}

void gw_set_training(gw_scope *scope, gw_value *module, bool is_training)
{
    gw_call_method(scope, module, GW_MODULE_SET_TRAINING, GW_ARGS(gw_bool(scope, is_training)));
}
