#include "server/modules.h"

#include "base/text.h"
#include "proto/rpc/request.h"
#include "train/messages.h"
#include "train/module.h"
#include "train/program.h"

#include <gradwire/parameter.h>

typedef struct modules {
    pthread_mutex_t lock;
    gw_dict by_name; /* held, until the server closes */
} modules;

/* The one of that name, which is the candidate if there was none. That may be NULL. */
static gw_kept_module *settle(gw_scope *scope, modules *state, const char *name,
                              gw_kept_module *candidate)
{
    pthread_mutex_lock(&state->lock);
    gw_kept_module *found = gw_dict_get(&state->by_name, gw_text_key(name));
    if (!found && candidate)
        found = gw_dict_put(&state->by_name, gw_text_key(name), candidate)
                    ? gw_object_retain(candidate)
                    : gw_scope_no_memory(scope);
    pthread_mutex_unlock(&state->lock);
    return gw_ok(scope) ? found : NULL;
}

static gw_kept_module *build(gw_scope *scope, const char *name, gw_args args)
{
    gw_value *description = gw_to_device(scope, args.items[1], "cpu");
    gw_program *program =
        gw_program_read(scope, description, (uint64_t)gw_as_int(scope, args.items[2]));
    gw_kept_module *module = gw_module_create(
        scope, &GW_MODULE_CODE(.name = name, .forward = gw_program_run,
                               .weights = gw_get(scope, description, "weights"),
                               .data = gw_object_retain(program), .destroy = gw_object_release));
    if (module && args.count > 4) {
        gw_program_skip_draws(program, (uint64_t)gw_as_int(scope, args.items[3]));
        gw_module_set_training(module, gw_as_bool(scope, args.items[4]));
    }
    return gw_ok(scope) ? module : NULL;
}

static gw_value *serve_open(gw_scope *scope, gw_args args, void *state)
{
    const char *name = gw_string_arg(scope, args, 0);
    gw_value *description = gw_arg(scope, args, 1);
    gw_value *seed = gw_arg(scope, args, 2);
    if (!gw_ok(scope) || !gw_text_check_name(name, GW_MAX_PARAMETER_NAME, "module", &scope->error))
        return NULL;
    gw_kept_module *module = settle(scope, state, name, NULL);
    if (!module && gw_kind_of(seed) != GW_NIL)
        module = settle(scope, state, name, build(scope, name, args));
    if (module && gw_kind_of(description) != GW_NIL)
        gw_program_matches(scope, gw_module_data(module), gw_to_device(scope, description, "cpu"));
    return module ? gw_module_share(scope, module) : NULL;
}

static gw_value *serve_state(gw_scope *scope, gw_args args, void *state)
{
    const gw_kept_module *module = settle(scope, state, gw_string_arg(scope, args, 0), NULL);
    if (!module)
        return NULL;
    gw_row fields = {.scope = scope};
    gw_program_tell(gw_module_data(module), &fields);
    gw_row_add(&fields, gw_bool(scope, gw_module_is_training(module)));
    return gw_list(scope, gw_row_args(&fields));
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)node, (void)error;
    gw_dict_clear(&((modules *)state)->by_name, gw_object_release);
}

static void count(gw_node *node, void *data, gw_row *counters)
{
    (void)node;
    modules *state = data;
    pthread_mutex_lock(&state->lock);
    gw_add_counter(counters, "modules", state->by_name.count);
    pthread_mutex_unlock(&state->lock);
}

bool gw_modules_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {
        .size = sizeof(modules), .on_close = on_close, .count = count};
    modules *state = gw_node_attach(node, &service, error);
    return state && gw_offer(node, GW_MODULE_OPEN, serve_open, state, GW_RUN_ON_POOL, error) &&
           gw_offer(node, GW_MODULE_STATE, serve_state, state, GW_RUN_ON_POOL, error);
}
