#include "server/parameters.h"

#include "base/text.h"
#include "proto/rpc/request.h"
#include "rref/instance.h"
#include "server/parameter.h"
#include "train/messages.h"

#include <gradwire/parameter.h>

/* The named ones last until the server closes. */
typedef struct parameters {
    pthread_mutex_t lock;
    gw_dict by_name;
} parameters;

/* An adopted leaf is an object with no methods, and so lasts while its optimizer holds it. */
static const gw_method adopted[] = {{NULL, NULL}};

static gw_kept_parameter *look_up(parameters *state, const char *name)
{
    pthread_mutex_lock(&state->lock);
    gw_kept_parameter *found = gw_dict_get(&state->by_name, gw_text_key(name));
    pthread_mutex_unlock(&state->lock);
    return found;
}

static gw_kept_parameter *find_named(gw_scope *scope, parameters *state, const char *name)
{
    gw_kept_parameter *found = look_up(state, name);
    if (!found)
        gw_fail(scope, GW_ERR_NOT_FOUND, "there is no parameter named '%s'", name);
    return gw_ok(scope) ? found : NULL;
}

static gw_kept_parameter *find(gw_scope *scope, parameters *state, gw_value *target)
{
    return gw_kind_of(target) == GW_REFERENCE
               ? gw_instance_state(scope, target, adopted)
               : find_named(scope, state, gw_as_string(scope, target));
}

static void create(gw_scope *scope, parameters *state, const char *name, const gw_tensor *init,
                   const gw_optimizer_options *settings)
{
    gw_kept_parameter *created = gw_kept_create(scope, name, init, settings);
    if (!created)
        return;
    pthread_mutex_lock(&state->lock);
    bool is_first = !gw_dict_get(&state->by_name, gw_text_key(name));
    if (is_first && !gw_dict_put(&state->by_name, gw_text_key(name), created))
        is_first = gw_scope_no_memory(scope);
    pthread_mutex_unlock(&state->lock);
    if (!is_first)
        gw_kept_destroy(created);
}

static gw_value *serve_open(gw_scope *scope, gw_args args, void *state)
{
    const char *name = gw_string_arg(scope, args, 0);
    gw_value *first_weights = gw_arg(scope, args, 1);
    gw_value *optimizer = gw_arg(scope, args, 2);
    const gw_tensor *init =
        gw_kind_of(first_weights) == GW_NIL ? NULL : gw_as_tensor(scope, first_weights);
    gw_optimizer_options read;
    const gw_optimizer_options *settings =
        gw_kind_of(optimizer) != GW_NIL && gw_hyperparameters_from_map(scope, optimizer, &read)
            ? &read
            : NULL;
    if (!gw_ok(scope) ||
        !gw_text_check_name(name, GW_MAX_PARAMETER_NAME, "parameter", &scope->error))
        return NULL;
    if (init && !look_up(state, name))
        create(scope, state, name, init, settings);
    gw_kept_parameter *opened = find_named(scope, state, name);
    if (opened)
        gw_kept_check_attach(scope, opened, init, settings);
    return NULL;
}

static gw_value *serve_equip(gw_scope *scope, gw_args args, void *state)
{
    gw_optimizer_options settings;
    gw_kept_parameter *target = find_named(scope, state, gw_string_arg(scope, args, 0));
    if (target && gw_hyperparameters_from_map(scope, gw_arg(scope, args, 1), &settings)) {
        gw_kept_equip(scope, target, &settings);
        gw_error_locate(&scope->error, "%s", gw_kept_title(target));
    }
    return NULL;
}

static gw_value *serve_adopt(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_optimizer_options settings;
    gw_kept_parameter *target =
        gw_hyperparameters_from_map(scope, gw_arg(scope, args, 1), &settings)
            ? gw_kept_adopt(scope, gw_arg(scope, args, 0), &settings)
            : NULL;
    return target ? gw_share_object(scope, adopted, target, gw_kept_destroy) : NULL;
}

static gw_value *serve_pull(gw_scope *scope, gw_args args, void *state)
{
    gw_kept_parameter *pulled = find_named(scope, state, gw_string_arg(scope, args, 0));
    return pulled ? gw_kept_pull(scope, pulled) : NULL;
}

static gw_value *serve_push(gw_scope *scope, gw_args args, void *state)
{
    gw_row gradients = {.scope = scope};
    for (size_t i = 0; i < args.count; i += 2) {
        gw_kept_parameter *target = find(scope, state, args.items[i]);
        if (!target)
            break;
        gw_row_add(&gradients, gw_kept_check_gradient(scope, target, gw_arg(scope, args, i + 1)));
        gw_error_locate(&scope->error, "%s", gw_kept_title(target));
    }
    gw_error_locate(&scope->error, "nothing was applied on this server");
    for (size_t i = 0; i < gradients.count; i++) {
        gw_kept_parameter *target = find(scope, state, args.items[2 * i]);
        if (!target)
            break;
        gw_kept_update(scope, target, gradients.items[i]);
        gw_error_locate(&scope->error, "%s was not updated, but any before it were",
                        gw_kept_title(target));
    }
    return NULL;
}

static gw_value *serve_settings(gw_scope *scope, gw_args args, void *state)
{
    gw_optimizer_options chosen = {0};
    int64_t most = -1;
    for (size_t i = 0; i == 0 || i < args.count; i++) {
        gw_optimizer_options settings;
        gw_kept_parameter *target = find(scope, state, gw_arg(scope, args, i));
        int64_t steps = target ? gw_kept_settings(scope, target, &settings) : -1;
        if (steps > most) {
            most = steps;
            chosen = settings;
        }
    }
    return gw_list(scope, GW_ARGS(gw_int(scope, most), gw_hyperparameters_to_map(scope, &chosen)));
}

static gw_value *serve_set(gw_scope *scope, gw_args args, void *state)
{
    const char *setting = gw_string_arg(scope, args, 0);
    double value = gw_as_float(scope, gw_arg(scope, args, 1));
    gw_kept_parameter *target;
    for (size_t i = 2; i < args.count && (target = find(scope, state, args.items[i])); i++) {
        gw_optimizer_options trial;
        gw_kept_settings(scope, target, &trial);
        gw_hyperparameters_change(scope, &trial, setting, value);
        gw_error_locate(&scope->error, "nothing was changed on this server: %s",
                        gw_kept_title(target));
    }
    for (size_t i = 2; i < args.count && (target = find(scope, state, args.items[i])); i++)
        gw_kept_change(scope, target, setting, value);
    return NULL;
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)node, (void)error;
    gw_dict_clear(&((parameters *)state)->by_name, gw_kept_destroy);
}

static void count(gw_node *node, void *data, gw_row *counters)
{
    (void)node;
    parameters *state = data;
    pthread_mutex_lock(&state->lock);
    gw_add_counter(counters, "parameters", state->by_name.count);
    pthread_mutex_unlock(&state->lock);
}

bool gw_parameters_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {
        .size = sizeof(parameters), .on_close = on_close, .count = count};
    const gw_run_mode mode = GW_RUN_DIRECTLY_IF_LOCAL;
    parameters *state = gw_node_attach(node, &service, error);
    return state && gw_offer(node, GW_PARAMETER_OPEN, serve_open, state, mode, error) &&
           gw_offer(node, GW_PARAMETER_EQUIP, serve_equip, state, mode, error) &&
           gw_offer(node, GW_PARAMETER_ADOPT, serve_adopt, state, GW_RUN_ON_POOL, error) &&
           gw_offer(node, GW_PARAMETER_PULL, serve_pull, state, mode, error) &&
           gw_offer(node, GW_PARAMETER_SETTINGS, serve_settings, state, mode, error) &&
           gw_offer(node, GW_PARAMETER_SET, serve_set, state, GW_RUN_IN_TURN, error) &&
           gw_offer(node, GW_PARAMETER_PUSH, serve_push, state, GW_RUN_IN_TURN, error);
}
