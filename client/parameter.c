#include "client/parameter.h"

#include "autograd/leaves.h"
#include "base/options.h"
#include "base/text.h"
#include "client/batch.h"
#include "client/optimizer.h"
#include "client/placement.h"
#include "kernels/sparse.h"
#include "train/messages.h"
#include "train/optimizer.h"

static void destroy_handle(void *self)
{
    gw_object_release(((gw_extension *)self)->node);
}

gw_value *gw_parameter_handle_for(gw_scope *scope, const char *name, uint32_t server)
{
    size_t size = strlen(name) + 1;
    gw_parameter_handle *handle = gw_reference_create(scope, &gw_parameter_type, server,
                                                      sizeof *handle + size, destroy_handle);
    if (handle)
        memcpy(handle->name, name, size);
    return (gw_value *)handle;
}

static void write_handle(gw_scope *scope, gw_writer *writer, gw_extension *value, uint32_t to)
{
    (void)scope, (void)to;
    const gw_parameter_handle *handle = (const gw_parameter_handle *)value;
    gw_write_array(writer, 2);
    gw_write_uint(writer, handle->reference.owner);
    gw_write_text(writer, handle->name);
}

static gw_value *read_handle(gw_scope *scope, gw_fields *fields, uint32_t from)
{
    (void)from;
    char name[GW_MAX_PARAMETER_NAME + 1];
    uint32_t server = gw_read_node_id(fields);
    gw_read_text(fields, name, sizeof name);
    fields->bad |= !server;
    return fields->bad ? NULL : gw_parameter_handle_for(scope, name, server);
}

static gw_value *as_leaf(gw_scope *scope, gw_value *weights, gw_value *handle)
{
    return gw_as_named_leaf(scope, weights, ((gw_parameter_handle *)handle)->name);
}

static gw_future *pull(gw_scope *scope, gw_reference *reference)
{
    gw_parameter_handle *handle = (gw_parameter_handle *)reference;
    gw_future *future = gw_call_start(scope, reference->owner, GW_PARAMETER_PULL,
                                      GW_ARGS(gw_string(scope, handle->name)), GW_WITHOUT_CONTEXT);
    if (future) {
        future->adapt = as_leaf;
        future->subject = gw_keep((gw_value *)handle);
    }
    return future;
}

static gw_key identify(const gw_reference *reference)
{
    return gw_text_key(((const gw_parameter_handle *)reference)->name);
}

const gw_reference_type gw_parameter_type = {
    .wire = {.code = GW_EXTENSION_PARAMETER, .write = write_handle, .read = read_handle},
    .fetch = pull,
    .identify = identify,
};

bool gw_is_parameter(const gw_value *value)
{
    return gw_kind_of(value) == GW_REFERENCE &&
           ((const gw_extension *)value)->type == &gw_parameter_type.wire;
}

gw_value *gw_target_on_wire(gw_scope *scope, gw_value *target)
{
    return gw_is_parameter(target) ? gw_string(scope, ((gw_parameter_handle *)target)->name)
                                   : target;
}

static gw_value *open_parameter(gw_scope *scope, const char *name,
                                const gw_parameter_options *options)
{
    if (options->init) /* first, so that a refusal does not tie the name to a server */
        gw_check_first_weights(scope, gw_packed(scope, gw_as_tensor(scope, options->init)));
    uint32_t server = gw_place_named(scope, "parameter", name, options->server, options->init);
    if (!server)
        return gw_fail(scope, GW_ERR_NOT_FOUND,
                       "it does not exist, and no .init was given to create it");
    gw_value *handle = gw_parameter_handle_for(scope, name, server);
    gw_optimizer *optimizer = options->optimizer;
    gw_call_and_wait(
        scope, server, GW_PARAMETER_OPEN,
        GW_ARGS(gw_string(scope, name), options->init ? options->init : gw_nil(scope),
                optimizer ? gw_optimizer_terms(scope, optimizer, handle) : gw_nil(scope)),
        GW_WITHOUT_CONTEXT);
    if (optimizer)
        gw_optimizer_enrol(scope, optimizer, handle, handle);
    return handle;
}

gw_value *gw_parameter(gw_scope *scope, const char *name, const gw_parameter_options *options)
{
    gw_parameter_options given = GW_PARAMETER_OPTIONS();
    if (!gw_node_of(scope) ||
        !gw_options_read(&given, options, "GW_PARAMETER_OPTIONS", &scope->error) ||
        !gw_text_check_name(name, GW_MAX_PARAMETER_NAME, "parameter", &scope->error))
        return NULL;
    gw_scope opening;
    gw_scope_init_child(&opening, scope);
    gw_value *handle = open_parameter(&opening, name, &given);
    gw_error_locate(&opening.error, "parameter '%s'", name);
    return gw_scope_leave_child(&opening, scope, handle);
}

void gw_push_all(gw_scope *scope, gw_args targets_and_gradients)
{
    gw_batch pushes = {.scope = scope};
    for (size_t i = 0; i < targets_and_gradients.count; i += 2) {
        gw_value *target = targets_and_gradients.items[i];
        gw_value *gradient = targets_and_gradients.items[i + 1];
        gw_layout layout;
        if (gw_as_reference(scope, target) && gw_layout_of(scope, gradient, &layout))
            gw_batch_add(&pushes, ((const gw_reference *)target)->owner,
                         GW_ARGS(gw_target_on_wire(scope, target), gradient));
    }
    gw_batch_start(&pushes, GW_PARAMETER_PUSH, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&pushes);
}

void gw_push(gw_scope *scope, gw_value *parameter, gw_value *gradient)
{
    if (!gw_is_parameter(parameter))
        gw_fail(scope, GW_ERR_INVALID, "expected a parameter, got %s",
                gw_value_describe(parameter));
    if (!gw_ok(scope))
        return;
    gw_scope push;
    gw_scope_init_child(&push, scope);
    gw_push_all(&push, GW_ARGS(parameter, gradient));
    gw_scope_leave_child(&push, scope, NULL);
}
