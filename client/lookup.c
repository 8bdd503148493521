#include "client/lookup.h"

#include "autograd/leaves.h"
#include "base/options.h"
#include "client/parameter.h"
#include "client/trip.h"
#include "kernels/keys.h"
#include "kernels/ops.h"

#include <gradwire/views.h>

static gw_value *distinct_rows(gw_scope *scope, gw_args brought, gw_value *handle)
{
    return gw_as_rows_of(scope, gw_arg(scope, brought, GW_TRIP_ROWS),
                         gw_arg(scope, brought, GW_TRIP_KEYS),
                         ((gw_parameter_handle *)handle)->name);
}

gw_value *gw_spread_rows(gw_scope *scope, gw_value *brought, gw_value *handle)
{
    gw_args parts = gw_items(scope, brought);
    return gw_embedding(scope, distinct_rows(scope, parts, handle),
                        gw_arg(scope, parts, GW_TRIP_PLACES), NULL);
}

enum { HANDLE, SHAPE, POOLING, OFFSETS, WEIGHTS };

static gw_value *arrange(gw_scope *scope, gw_value *brought, gw_value *subject)
{
    gw_value *const *asked = ((const gw_sequence *)subject)->items;
    gw_args parts = gw_items(scope, brought);
    gw_value *rows = distinct_rows(scope, parts, asked[HANDLE]);
    gw_value *places = GW_RUN(reshape, gw_arg(scope, parts, GW_TRIP_PLACES), asked[SHAPE]);
    gw_reduction pooling = (gw_reduction)gw_as_int(scope, asked[POOLING]);
    return pooling == GW_EACH ? gw_embedding(scope, rows, places, NULL)
                              : gw_embedding_bag(scope, rows, places, asked[OFFSETS],
                                                 asked[WEIGHTS], pooling, NULL);
}

/* On stand-ins, so that a lookup that could not be pooled stores no rows. */
static void check_pooling(gw_scope *scope, const gw_layout *shape, const gw_lookup_options *options,
                          gw_value *offsets, gw_value *weights)
{
    if (options->pooling == GW_EACH && (offsets->kind != GW_NIL || weights->kind != GW_NIL))
        gw_fail(scope, GW_ERR_INVALID, "offsets and weights need a .pooling of GW_SUM or GW_MEAN");
    if (options->pooling == GW_EACH)
        return;
    gw_scope trial;
    gw_scope_init_child(&trial, scope);
    gw_scope_make_plain(&trial);
    gw_value *no_rows = gw_zeros(&trial, GW_F32, GW_SHAPE(1, 1));
    gw_value *places = gw_zeros(&trial, GW_I64, gw_layout_shape(shape));
    gw_op_run(&trial, GW_OP_embedding_bag,
              GW_ARGS(no_rows, places, offsets, weights, gw_int(&trial, options->pooling)));
    gw_error_locate(&trial.error, "pooling");
    gw_scope_leave_child(&trial, scope, NULL);
}

static gw_trip plan(gw_scope *scope, gw_value *table, gw_value *keys,
                    const gw_lookup_options *options)
{
    gw_lookup_options given = GW_LOOKUP_OPTIONS();
    gw_trip trip = {.known = gw_known_of(scope, table), .pulls = true, .adapt = arrange};
    if (!trip.known || !gw_options_read(&given, options, "GW_LOOKUP_OPTIONS", &scope->error))
        return trip;
    if (!gw_is_table(trip.known->terms))
        gw_fail(scope, GW_ERR_INVALID, "it is no table: see gw_fetch and gw_embedding");
    gw_layout shape = {0};
    gw_value *offsets = given.offsets ? given.offsets : gw_nil(scope);
    gw_value *weights = given.weights ? given.weights : gw_nil(scope);
    trip.keys = (gw_value *)gw_keys_pack(scope, keys, &shape);
    trip.reading = given.read_only ? GW_PEEKING : GW_USING;
    if (gw_ok(scope))
        check_pooling(scope, &shape, &given, offsets, weights);
    gw_error_locate(&scope->error, "looking up '%s'", trip.known->terms->name);
    trip.subject = gw_list(
        scope, GW_ARGS([HANDLE] = table, [SHAPE] = gw_shape_to_list(scope, gw_layout_shape(&shape)),
                       [POOLING] = gw_int(scope, given.pooling), [OFFSETS] = offsets,
                       [WEIGHTS] = weights));
    return trip;
}

gw_value *gw_lookup(gw_scope *scope, gw_value *table, gw_value *keys,
                    const gw_lookup_options *options)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope looking;
    gw_scope_init_child(&looking, scope);
    gw_trip trip = plan(&looking, table, keys, options);
    return gw_scope_leave_child(&looking, scope, gw_trip_run(&looking, &trip));
}

gw_future *gw_lookup_async(gw_scope *scope, gw_value *table, gw_value *keys,
                           const gw_lookup_options *options)
{
    gw_trip trip = plan(scope, table, keys, options);
    return gw_trip_start(scope, &trip);
}
