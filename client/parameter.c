#include "client/parameter.h"

#include "autograd/leaves.h"
#include "base/options.h"
#include "base/text.h"
#include "client/batch.h"
#include "client/optimizer.h"
#include "proto/store/store.h"
#include "train/messages.h"
#include "train/optimizer.h"

#include <stdio.h>

static void destroy_handle(void *self)
{
    gw_object_release(((gw_extension *)self)->node);
}

static gw_value *create_handle(gw_scope *scope, const char *name, uint32_t server)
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
    return fields->bad ? NULL : create_handle(scope, name, server);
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

const gw_reference_type gw_parameter_type = {
    .wire = {.code = GW_EXTENSION_PARAMETER, .write = write_handle, .read = read_handle},
    .fetch = pull,
};

bool gw_is_parameter(const gw_value *value)
{
    return gw_kind_of(value) == GW_REFERENCE &&
           ((const gw_extension *)value)->type == &gw_parameter_type.wire;
}

gw_parameter_handle *gw_as_parameter(gw_scope *scope, gw_value *value)
{
    if (!gw_is_parameter(value))
        gw_fail(scope, GW_ERR_INVALID, "expected a parameter, got %s", gw_value_describe(value));
    return (gw_parameter_handle *)gw_as_reference(scope, value);
}

static uint32_t choose_server(gw_scope *scope, const char *name, const char *wanted)
{
    if (wanted)
        return gw_node_find(scope, wanted);
    gw_member_list servers = gw_node_list(scope, GW_ROLE_SERVER);
    if (servers.count)
        return servers.items[gw_hash(gw_text_key(name)) % servers.count]->id;
    gw_fail(scope, GW_ERR_NOT_FOUND,
            "the job has no server: start the program with `gradwire run`, or set GRADWIRE_JOIN to "
            "the address of a `gradwire serve`");
    return 0;
}

/* The store settles it, so that nodes agree even when they know of different servers. */
static uint32_t place(gw_scope *scope, const char *name, const gw_parameter_options *options)
{
    char key[sizeof "parameter/" + GW_MAX_PARAMETER_NAME];
    snprintf(key, sizeof key, "parameter/%s", name);
    uint32_t chosen =
        options->init || options->server ? choose_server(scope, name, options->server) : 0;
    uint32_t server = gw_store_assign(scope, key, options->init ? chosen : 0);
    if (!server)
        gw_fail(scope, GW_ERR_NOT_FOUND, "it does not exist, and no .init was given to create it");
    else if (options->server && server != chosen)
        gw_fail(scope, GW_ERR_INVALID, "it exists on %s, not on %s",
                gw_node_name_of(scope->node, server), options->server);
    return server;
}

static gw_value *open_parameter(gw_scope *scope, const char *name,
                                const gw_parameter_options *options)
{
    if (options->init) /* first, so that a refusal does not tie the name to a server */
        gw_check_first_weights(scope, gw_packed(scope, gw_as_tensor(scope, options->init)));
    uint32_t server = place(scope, name, options);
    gw_optimizer *optimizer = options->optimizer;
    gw_call_and_wait(
        scope, server, GW_PARAMETER_OPEN,
        GW_ARGS(gw_string(scope, name), options->init ? options->init : gw_nil(scope),
                optimizer ? gw_optimizer_to_map(scope, &optimizer->settings) : gw_nil(scope)),
        GW_WITHOUT_CONTEXT);
    gw_value *handle = create_handle(scope, name, server);
    if (handle && optimizer)
        gw_optimizer_add(scope, optimizer, name, handle);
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

void gw_push_all(gw_scope *scope, gw_args parameters_and_gradients)
{
    gw_batch pushes = {.scope = scope};
    for (size_t i = 0; i < parameters_and_gradients.count; i += 2) {
        const gw_parameter_handle *handle =
            gw_as_parameter(scope, parameters_and_gradients.items[i]);
        gw_value *gradient = gw_to_dense(scope, parameters_and_gradients.items[i + 1]);
        if (handle && gw_as_tensor(scope, gradient))
            gw_batch_add(&pushes, handle->reference.owner,
                         GW_ARGS(gw_string(scope, handle->name), gradient));
    }
    gw_batch_start(&pushes, GW_PARAMETER_PUSH, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&pushes);
}

void gw_push(gw_scope *scope, gw_value *parameter, gw_value *gradient)
{
    if (!gw_ok(scope))
        return;
    gw_scope push;
    gw_scope_init_child(&push, scope);
    gw_push_all(&push, GW_ARGS(parameter, gradient));
    gw_scope_leave_child(&push, scope, NULL);
}
