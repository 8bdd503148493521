#include "server/parameters.h"

#include "base/text.h"
#include "kernels/backend.h"
#include "proto/rpc/request.h"
#include "train/messages.h"
#include "train/optimizer.h"

#include <gradwire/parameter.h>

/* It lasts until the server closes. */
typedef struct parameter {
    gw_layout layout;
    bool has_optimizer;
    pthread_mutex_t lock; /* orders its pulls and updates */
    gw_buffer *weights;
    gw_optimizer_state optimizer;
} parameter;

typedef struct parameters {
    pthread_mutex_t lock;
    gw_dict by_name;
} parameters;

static void free_parameter(void *self)
{
    parameter *kept = self;
    gw_object_release(kept->weights);
    gw_optimizer_state_clear(&kept->optimizer);
    free(kept);
}

static parameter *look_up(parameters *state, const char *name)
{
    pthread_mutex_lock(&state->lock);
    parameter *found = gw_dict_get(&state->by_name, gw_text_key(name));
    pthread_mutex_unlock(&state->lock);
    return found;
}

static parameter *find(gw_scope *scope, parameters *state, const char *name)
{
    parameter *found = look_up(state, name);
    if (!found)
        gw_fail(scope, GW_ERR_NOT_FOUND, "there is no parameter named '%s'", name);
    return gw_ok(scope) ? found : NULL;
}

static void create(gw_scope *scope, parameters *state, const char *name, const gw_tensor *init,
                   const gw_optimizer_options *settings)
{
    if (!gw_check_first_weights(scope, init))
        return;
    parameter *created = calloc(1, sizeof *created);
    if (!created) {
        gw_scope_no_memory(scope);
        return;
    }
    created->layout = init->layout;
    created->weights = gw_object_retain(init->buffer);
    created->has_optimizer = settings != NULL;
    bool is_whole = !settings || gw_optimizer_state_init(scope, &created->optimizer, settings,
                                                         init->buffer->size);
    pthread_mutex_lock(&state->lock);
    bool is_first = is_whole && !gw_dict_get(&state->by_name, gw_text_key(name));
    if (is_first && !gw_dict_put(&state->by_name, gw_text_key(name), created))
        is_first = gw_scope_no_memory(scope);
    pthread_mutex_unlock(&state->lock);
    if (!is_first)
        free_parameter(created);
}

static gw_value *serve_open(gw_scope *scope, gw_args args, void *state)
{
    const char *name = gw_string_arg(scope, args, 0);
    gw_value *first_weights = gw_arg(scope, args, 1);
    gw_value *optimizer = gw_arg(scope, args, 2);
    const gw_tensor *init =
        gw_kind_of(first_weights) == GW_NIL ? NULL : gw_as_tensor(scope, first_weights);
    gw_optimizer_options settings;
    bool has_settings =
        gw_kind_of(optimizer) != GW_NIL && gw_optimizer_from_map(scope, optimizer, &settings);
    if (!gw_ok(scope) ||
        !gw_text_check_name(name, GW_MAX_PARAMETER_NAME, "parameter", &scope->error))
        return NULL;
    if (init && !look_up(state, name))
        create(scope, state, name, init, has_settings ? &settings : NULL);

    const parameter *opened = find(scope, state, name);
    if (opened && init && !gw_layout_equal(&opened->layout, &init->layout))
        gw_fail(scope, GW_ERR_INVALID, "it exists as %s, not %s", GW_SHOW(&opened->layout),
                GW_SHOW(&init->layout));
    else if (opened && has_settings && !opened->has_optimizer)
        gw_fail(scope, GW_ERR_INVALID, "it exists without an optimizer");
    else if (opened && has_settings)
        gw_optimizer_matches(scope, &opened->optimizer.settings, &settings);
    return NULL;
}

static gw_value *serve_pull(gw_scope *scope, gw_args args, void *state)
{
    parameter *pulled = find(scope, state, gw_string_arg(scope, args, 0));
    if (!pulled)
        return NULL;
    pthread_mutex_lock(&pulled->lock);
    gw_tensor *version = gw_tensor_over(scope, &pulled->layout, pulled->weights);
    pthread_mutex_unlock(&pulled->lock);
    return (gw_value *)version;
}

static void check_push(gw_scope *scope, parameters *state, const char *name, const gw_value *given)
{
    const parameter *target = find(scope, state, name);
    const gw_tensor *gradient = gw_as_readable(scope, given);
    if (!target || !gradient)
        return;
    if (!target->has_optimizer)
        gw_fail(scope, GW_ERR_INVALID, "'%s' was created without an optimizer", name);
    else if (!gw_layout_equal(&target->layout, &gradient->layout))
        gw_fail(scope, GW_ERR_INVALID, "'%s' is %s, but its gradient is %s", name,
                GW_SHOW(&target->layout), GW_SHOW(&gradient->layout));
    else if (!gw_backend_for(gradient->layout.device)->all_finite(gradient))
        gw_fail(scope, GW_ERR_INVALID, "the gradient of '%s' has a NaN or an infinity", name);
}

/* Every change to a parameter goes through here. */
static void apply(gw_scope *scope, parameter *target, const char *name, const gw_tensor *gradient)
{
    pthread_mutex_lock(&target->lock);
    int64_t began = gw_span_begin(scope->spans);
    gw_optimizer_apply(scope, &target->optimizer, &target->weights, gradient);
    gw_span_end(scope->spans, began, GW_SPAN_OPTIMIZER, name);
    pthread_mutex_unlock(&target->lock);
    gw_error_locate(&scope->error, "'%s' was not updated, but any before it were", name);
}

static gw_value *serve_push(gw_scope *scope, gw_args args, void *state)
{
    for (size_t i = 0; i < args.count && gw_ok(scope); i += 2)
        check_push(scope, state, gw_string_arg(scope, args, i), gw_arg(scope, args, i + 1));
    gw_error_locate(&scope->error, "nothing was applied on this server");
    for (size_t i = 0; i < args.count && gw_ok(scope); i += 2) {
        const char *name = gw_string_arg(scope, args, i);
        apply(scope, look_up(state, name), name, (const gw_tensor *)args.items[i + 1]);
    }
    return NULL;
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)node, (void)error;
    gw_dict_clear(&((parameters *)state)->by_name, free_parameter);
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
           gw_offer(node, GW_PARAMETER_PULL, serve_pull, state, mode, error) &&
           gw_offer(node, GW_PARAMETER_PUSH, serve_push, state, GW_RUN_IN_TURN, error);
}
