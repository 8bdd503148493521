/* In a manifest, a module's description has a parameter's name in place of each weight. */
#include "client/checkpoint/checkpoint.h"

#include "base/log.h"
#include "client/parameter.h"
#include "client/placement.h"
#include "train/messages.h"
#include "train/program.h"

enum { DESCRIPTION, SEED, DRAWS, IS_TRAINING };

static const gw_terms *find(const gw_listing *parameters, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(parameters[i].terms->name, name) == 0)
            return parameters[i].terms;
    }
    return NULL;
}

/* NULL, with no error, if a weight is not among them. */
static gw_value *with_names(gw_scope *scope, gw_value *description, const gw_listing *parameters,
                            size_t count)
{
    gw_args weights = gw_weights_in(scope, gw_get(scope, description, "weights"));
    gw_row named = {.scope = scope};
    for (size_t i = 0; i < weights.count; i += 2) {
        const gw_parameter_handle *handle = (const gw_parameter_handle *)weights.items[i + 1];
        const gw_terms *terms =
            gw_is_parameter(weights.items[i + 1]) ? find(parameters, count, handle->name) : NULL;
        if (!terms || terms->id != handle->id)
            return NULL;
        gw_row_extend(&named, GW_ARGS(weights.items[i], gw_string(scope, terms->name)));
    }
    return gw_with_weights(scope, description, gw_row_args(&named));
}

static gw_value *with_handles(gw_scope *scope, gw_value *entry, const gw_listing *parameters,
                              size_t count)
{
    gw_value *description = gw_get(scope, entry, "description");
    gw_args weights = gw_items(scope, gw_get(scope, description, "weights"));
    gw_row handles = {.scope = scope};
    for (size_t i = 0; i < weights.count; i += 2) {
        const char *name = gw_string_arg(scope, weights, i + 1);
        const gw_terms *terms = find(parameters, count, name);
        if (!terms)
            return gw_fail(scope, GW_ERR_INVALID, "the checkpoint lacks its weight '%s'", name);
        gw_row_extend(&handles, GW_ARGS(weights.items[i], gw_handle_of(scope, terms)));
    }
    return gw_with_weights(scope, description, gw_row_args(&handles));
}

static gw_value *entry_for(gw_scope *scope, gw_value *name, uint32_t server, gw_args state,
                           gw_value *description)
{
    gw_row entry = {.scope = scope};
    gw_row_put(&entry, "name", name);
    gw_put_home(&entry, server);
    gw_row_put(&entry, "seed", gw_arg(scope, state, SEED));
    gw_row_put(&entry, "draws", gw_arg(scope, state, DRAWS));
    gw_row_put(&entry, "is_training", gw_arg(scope, state, IS_TRAINING));
    gw_row_put(&entry, "description", description);
    return gw_map(scope, gw_row_args(&entry));
}

gw_value *gw_modules_to_save(gw_scope *scope, const gw_listing *parameters, size_t count)
{
    gw_row entries = {.scope = scope};
    gw_args records = gw_store_list(scope, GW_MODULE_RECORDS);
    for (size_t i = 0; i < records.count && gw_ok(scope); i += 2) {
        gw_value *name = records.items[i];
        uint32_t server = gw_module_server_in(scope, records.items[i + 1]);
        if (gw_node_is_gone(scope->node, server))
            continue;
        gw_value *answer =
            gw_call_and_wait(scope, server, GW_MODULE_STATE, GW_ARGS(name), GW_WITHOUT_CONTEXT);
        if (gw_kind_of(answer) == GW_NIL)
            continue;
        gw_args state = gw_items(scope, answer);
        gw_value *description =
            with_names(scope, gw_arg(scope, state, DESCRIPTION), parameters, count);
        if (description)
            gw_row_add(&entries, entry_for(scope, name, server, state, description));
        else if (gw_ok(scope))
            gw_log_at(&scope->node->log, GW_LOG_WARNING,
                      "the module '%s' is not saved: one of its weights is no parameter, or "
                      "has been deleted",
                      gw_as_string(scope, name));
    }
    return gw_list(scope, gw_row_args(&entries));
}

void gw_module_check_saved(gw_scope *scope, gw_value *entry, const gw_listing *parameters,
                           size_t count)
{
    const char *name = gw_as_string(scope, gw_get(scope, entry, "name"));
    if (!gw_ok(scope))
        return;
    gw_program_read(scope, with_handles(scope, entry, parameters, count), 0);
    gw_int_in(scope, entry, "seed", INT64_MIN, INT64_MAX);
    gw_int_in(scope, entry, "draws", INT64_MIN, INT64_MAX);
    gw_as_bool(scope, gw_get(scope, entry, "is_training"));
    gw_find_home(scope, entry);
    uint32_t server = gw_place_module(scope, name, NULL, GW_FINDING);
    if (server && !gw_node_is_gone(scope->node, server))
        gw_fail(scope, GW_ERR_EXISTS, "the job has one of that name");
    gw_error_locate(&scope->error, "module '%s'", name);
}

void gw_module_restore(gw_scope *scope, gw_value *entry, const gw_listing *parameters, size_t count)
{
    gw_value *name = gw_get(scope, entry, "name");
    uint32_t server =
        gw_place_module(scope, gw_as_string(scope, name), gw_find_home(scope, entry), GW_RESTORING);
    gw_call_and_wait(scope, server, GW_MODULE_OPEN,
                     GW_ARGS(name, with_handles(scope, entry, parameters, count),
                             gw_get(scope, entry, "seed"), gw_get(scope, entry, "draws"),
                             gw_get(scope, entry, "is_training")),
                     GW_WITHOUT_CONTEXT);
}
