#include "client/parameter.h"

#include "autograd/leaves.h"
#include "client/lookup.h"
#include "client/trip.h"
#include "kernels/sparse.h"
#include "train/atlas.h"

static void destroy_handle(void *self)
{
    gw_object_release(((gw_extension *)self)->node);
}

gw_value *gw_parameter_handle_for(gw_scope *scope, const char *name, int64_t id, uint32_t server)
{
    size_t size = strlen(name) + 1;
    gw_parameter_handle *handle = gw_reference_create(scope, &gw_parameter_type, server,
                                                      sizeof *handle + size, destroy_handle);
    if (handle) {
        handle->id = id;
        memcpy(handle->name, name, size);
    }
    return (gw_value *)handle;
}

static void write_handle(gw_scope *scope, gw_writer *writer, gw_extension *value, uint32_t to)
{
    (void)scope, (void)to;
    const gw_parameter_handle *handle = (const gw_parameter_handle *)value;
    gw_write_array(writer, 3);
    gw_write_uint(writer, handle->reference.owner);
    gw_write_text(writer, handle->name);
    gw_write_int(writer, handle->id);
}

static gw_value *read_handle(gw_scope *scope, gw_fields *fields, uint32_t from)
{
    (void)from;
    char name[GW_MAX_PARAMETER_NAME + 1];
    uint32_t server = gw_read_node_id(fields);
    gw_read_text(fields, name, sizeof name);
    int64_t id = (int64_t)gw_read_uint(fields, INT64_MAX);
    fields->bad |= !server;
    return fields->bad ? NULL : gw_parameter_handle_for(scope, name, id, server);
}

bool gw_is_parameter(const gw_value *value)
{
    return gw_kind_of(value) == GW_REFERENCE &&
           ((const gw_extension *)value)->type == &gw_parameter_type.wire;
}

gw_known *gw_known_of(gw_scope *scope, gw_value *handle)
{
    if (!gw_is_parameter(handle))
        gw_fail(scope, GW_ERR_INVALID, "expected a parameter, got %s", gw_value_describe(handle));
    const gw_parameter_handle *checked = (gw_parameter_handle *)gw_as_reference(scope, handle);
    return checked ? gw_directory_find(scope, checked->name, checked->id) : NULL;
}

gw_value *gw_leaf_of(gw_scope *scope, gw_value *weights)
{
    return gw_is_parameter(weights) ? gw_string(scope, ((gw_parameter_handle *)weights)->name)
                                    : weights;
}

void gw_batch_add_owners(gw_batch *batch, gw_value *target, gw_args more)
{
    const gw_reference *reference = gw_as_reference(batch->scope, target);
    const gw_known *known = gw_is_parameter(target) ? gw_known_of(batch->scope, target) : NULL;
    for (size_t i = 0; gw_ok(batch->scope) && i < (known ? known->terms->servers.count : 1); i++) {
        uint32_t owner = known ? known->terms->servers.items[i] : reference->owner;
        gw_batch_add(batch, owner, GW_ARGS(known ? known->target : target));
        gw_batch_add(batch, owner, more);
    }
}

static gw_value *as_leaf(gw_scope *scope, gw_value *weights, gw_value *handle)
{
    weights = gw_moved_if_tensor(scope, weights, gw_scope_device(scope));
    return gw_as_named_leaf(scope, weights, ((gw_parameter_handle *)handle)->name);
}

static gw_future *pull(gw_scope *scope, gw_reference *reference)
{
    gw_value *handle = (gw_value *)reference;
    gw_trip trip = {
        .known = gw_known_of(scope, handle), .pulls = true, .adapt = as_leaf, .subject = handle};
    if (trip.known && gw_is_table(trip.known->terms))
        gw_fail(scope, GW_ERR_INVALID, "'%s' is a table, which has no end: see gw_lookup",
                trip.known->terms->name);
    return gw_trip_start(scope, &trip);
}

static gw_key identify(const gw_reference *reference)
{
    return gw_text_key(((const gw_parameter_handle *)reference)->name);
}

const gw_reference_type gw_parameter_type = {
    .wire = {.code = GW_EXTENSION_PARAMETER, .write = write_handle, .read = read_handle},
    .fetch = pull,
    .identify = identify,
    .locate = gw_keeper_node,
};

static gw_trip plan_push(gw_scope *scope, gw_value *parameter, gw_value *gradient, bool pulls)
{
    gw_trip trip = {.known = gw_known_of(scope, parameter), .gradient = gradient, .pulls = pulls};
    if (!gw_values_present(scope, GW_ARGS(gradient)) || !trip.known || !pulls)
        return trip;
    bool is_table = gw_is_table(trip.known->terms);
    if (is_table && gradient->kind == GW_NIL)
        gw_fail(scope, GW_ERR_INVALID,
                "a table gives the rows of a gradient's keys, and nil has none");
    trip.adapt = is_table ? gw_spread_rows : as_leaf;
    trip.subject = parameter;
    return trip;
}

static gw_value *push(gw_scope *scope, gw_value *parameter, gw_value *gradient, bool pulls)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope pushing;
    gw_scope_init_child(&pushing, scope);
    gw_trip trip = plan_push(&pushing, parameter, gradient, pulls);
    gw_value *result = gw_trip_run(&pushing, &trip);
    return gw_scope_leave_child(&pushing, scope, pulls ? result : NULL);
}

void gw_push(gw_scope *scope, gw_value *parameter, gw_value *gradient)
{
    push(scope, parameter, gradient, false);
}

gw_value *gw_push_pull(gw_scope *scope, gw_value *parameter, gw_value *gradient)
{
    return push(scope, parameter, gradient, true);
}

gw_future *gw_push_async(gw_scope *scope, gw_value *parameter, gw_value *gradient)
{
    gw_trip trip = plan_push(scope, parameter, gradient, false);
    return gw_trip_start(scope, &trip);
}

gw_future *gw_push_pull_async(gw_scope *scope, gw_value *parameter, gw_value *gradient)
{
    gw_trip trip = plan_push(scope, parameter, gradient, true);
    return gw_trip_start(scope, &trip);
}
