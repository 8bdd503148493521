#include "train/module.h"

#include "base/options.h"
#include "base/text.h"
#include "rref/reference.h"
#include "train/program.h"

#include <gradwire/autograd.h>
#include <gradwire/object.h>
#include <gradwire/parameter.h>

struct gw_kept_module {
    gw_object object;
    gw_module_code code; /* its weights are held, and all references */
    char name[GW_MAX_PARAMETER_NAME + 1];
    atomic_bool is_evaluating;
};

static void destroy_module(void *self)
{
    gw_kept_module *module = self;
    if (module->code.destroy)
        module->code.destroy(module->code.data);
    gw_release(module->code.weights);
}

static gw_value *as_references(gw_scope *scope, gw_value *weights)
{
    gw_args named = weights ? gw_weights_in(scope, weights) : GW_NO_ARGS;
    gw_row items = {.scope = scope};
    for (size_t i = 0; i < named.count; i += 2) {
        gw_value *weight = named.items[i + 1];
        weight = weight->kind == GW_TENSOR ? gw_share(scope, gw_require_grad(scope, weight))
                                           : (gw_value *)gw_as_reference(scope, weight);
        gw_row_extend(&items, GW_ARGS(named.items[i], weight));
    }
    return gw_map(scope, gw_row_args(&items));
}

gw_kept_module *gw_module_create(gw_scope *scope, const gw_module_code *code)
{
    gw_value *weights = as_references(scope, code->weights);
    gw_kept_module *module = gw_scope_create(scope, sizeof *module, destroy_module);
    if (!module) {
        if (code->destroy)
            code->destroy(code->data);
        return NULL;
    }
    module->code = *code;
    module->code.weights = gw_keep(weights);
    gw_text_copy(module->name, sizeof module->name, code->name ? code->name : "module");
    return module;
}

void *gw_module_data(const gw_kept_module *module)
{
    return module->code.data;
}

bool gw_module_is_training(const gw_kept_module *module)
{
    return !module->is_evaluating;
}

void gw_module_set_training(gw_kept_module *module, bool is_training)
{
    module->is_evaluating = !is_training;
}

/* (weight, ..., input, ...) */
static gw_value *run(gw_scope *scope, gw_args args, void *data)
{
    const gw_kept_module *module = data;
    gw_scope inside;
    gw_scope_init_child(&inside, scope);
    gw_args named = gw_items(&inside, module->code.weights);
    size_t count = named.count / 2;
    gw_row items = {.scope = &inside};
    for (size_t i = 0; i < count; i++)
        gw_row_extend(&items, GW_ARGS(named.items[2 * i], args.items[i]));
    gw_value *weights = gw_map(&inside, gw_row_args(&items));
    gw_modes *modes = gw_scope_own_modes(&inside);
    gw_value *result = NULL;
    if (modes) {
        modes->phase = module->is_evaluating ? GW_EVALUATING : GW_TRAINING;
        gw_modes_add_label(modes, module->name);
        gw_args inputs =
            args.count > count ? (gw_args){args.count - count, args.items + count} : GW_NO_ARGS;
        result = module->code.forward(&inside, weights, inputs, module->code.data);
    }
    return gw_scope_leave_child(&inside, scope, result);
}

static gw_value *forward(gw_scope *scope, gw_args inputs, void *data)
{
    const gw_kept_module *module = data;
    gw_args named = gw_items(scope, module->code.weights);
    gw_row all = {.scope = scope};
    for (size_t i = 1; i < named.count; i += 2)
        gw_row_add(&all, named.items[i]);
    gw_row_extend(&all, inputs);
    return gw_with_fetched(scope, gw_row_args(&all), run, data);
}

static gw_value *list_weights(gw_scope *scope, gw_args args, void *module)
{
    (void)args;
    return gw_keep_in(scope, ((const gw_kept_module *)module)->code.weights);
}

static gw_value *set_training(gw_scope *scope, gw_args args, void *module)
{
    bool is_training = gw_as_bool(scope, gw_arg(scope, args, 0));
    if (gw_ok(scope))
        gw_module_set_training(module, is_training);
    return NULL;
}

gw_value *gw_module_share(gw_scope *scope, gw_kept_module *module)
{
    static const gw_method methods[] = {{GW_MODULE_FORWARD, forward},
                                        {GW_MODULE_WEIGHTS, list_weights},
                                        {GW_MODULE_SET_TRAINING, set_training},
                                        {NULL, NULL}};
    return gw_share_object(scope, methods, gw_object_retain(module), gw_object_release);
}

gw_value *gw_share_module(gw_scope *scope, const gw_module_code *code)
{
    gw_module_code given = GW_MODULE_CODE();
    gw_error unread = {0};
    gw_options_read(&given, code, "GW_MODULE_CODE", &unread);
    gw_scope_fail_with(scope, &unread);
    if (!given.forward)
        gw_fail(scope, GW_ERR_INVALID, "the module's code has no .forward");
    if (!gw_ok(scope)) /* only to dispose of the data */
        return (gw_value *)gw_module_create(scope, &given);
    gw_scope making;
    gw_scope_init_child(&making, scope);
    gw_value *reference = gw_module_share(&making, gw_module_create(&making, &given));
    return gw_scope_leave_child(&making, scope, reference);
}

bool gw_is_training(gw_scope *scope)
{
    gw_phase phase = scope && scope->modes ? scope->modes->phase : GW_TRAINING;
    if (phase == GW_DESCRIBING)
        gw_fail(scope, GW_ERR_INVALID, "one description serves for training and for evaluation");
    return gw_ok(scope) && phase == GW_TRAINING;
}
