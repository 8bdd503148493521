#include "client/trip.h"

#include "autograd/context.h"
#include "autograd/gradients.h"
#include "client/pushes.h"
#include "client/rounds.h"
#include "kernels/device.h"
#include "train/dispatch.h"

typedef struct journey {
    gw_trip trip;
    uint32_t member;
    gw_device device; /* that the result is for */
    gw_value *first_argument;
    gw_batch calls;
    gw_route route;
    gw_tensor *whole; /* what the parts' answers land in; NULL if one has it all */
} journey;

static uint32_t member_for(const gw_scope *scope, const gw_trip *trip)
{
    const gw_context *context = scope->context;
    if (trip->gradient)
        return scope->node->id;
    if (context)
        return (uint32_t)context->id.node;
    bool serves_caller = scope->task.node && gw_node_role(scope->node) == GW_ROLE_SERVER;
    return serves_caller ? (uint32_t)scope->task.node : scope->node->id;
}

static gw_layout layout_to_come(const journey *self)
{
    const gw_terms *terms = self->trip.known->terms;
    gw_layout layout = terms->layout;
    layout.device = self->device;
    if (gw_is_table(terms)) {
        layout.dtype = self->trip.reading == GW_EXACTLY ? GW_F32 : (gw_dtype)terms->wire;
        layout.dims[0] = (int64_t)gw_route_count(&self->route, 0, gw_part_count(terms));
    }
    return layout;
}

static gw_tensor *landing_for(gw_scope *scope, const journey *self, size_t part)
{
    const gw_terms *terms = self->trip.known->terms;
    if (!self->whole)
        return NULL;
    return gw_is_table(terms) ? gw_route_rows(scope, &self->route, self->whole, part, part + 1)
                              : (gw_tensor *)gw_block_of(scope, terms, &self->whole->value, part);
}

/* Without a push, `outgoing` is NULL. */
static void add_pulls(gw_scope *scope, journey *self, const gw_outgoing *outgoing, int64_t round)
{
    const gw_trip *trip = &self->trip;
    const gw_terms *terms = trip->known->terms;
    size_t count = gw_part_count(terms);
    gw_layout layout = layout_to_come(self);
    self->whole = count > 1 ? gw_tensor_create(scope, &layout) : NULL;
    for (size_t part = 0; part < count && gw_ok(scope); part++) {
        if (trip->keys && count > 1 && !gw_route_count(&self->route, part, part + 1))
            continue;
        gw_row fields = {.scope = scope};
        if (outgoing)
            gw_row_extend(&fields, gw_push_fields(scope, outgoing, part, round));
        else
            gw_row_extend(&fields, GW_ARGS(trip->known->target, gw_int(scope, (int64_t)part)));
        if (trip->keys)
            gw_row_extend(&fields, GW_ARGS(gw_route_pack(scope, &self->route, part, part + 1),
                                           gw_int(scope, trip->reading)));
        gw_batch_add_alone(&self->calls, gw_server_of(terms, part), gw_row_args(&fields),
                           landing_for(scope, self, part));
    }
}

static void add_pushes(gw_scope *scope, journey *self)
{
    gw_outgoing outgoing = gw_prepare_push(scope, self->trip.known, self->trip.gradient);
    int64_t round = gw_take_round(scope, self->trip.known);
    self->route = outgoing.route;
    if (gw_ok(scope) && self->trip.pulls)
        add_pulls(scope, self, &outgoing, round);
    else
        gw_batch_add_push(&self->calls, &outgoing, round);
}

/* Returns once all its calls have been sent. */
static void set_out(gw_scope *scope, journey *self)
{
    const gw_trip *trip = &self->trip;
    gw_keys keys;
    self->device = (gw_device)scope->device;
    gw_scope_make_plain(scope);
    scope->device = (uint8_t)self->device; /* for replies from a GPU */
    self->first_argument = gw_int(scope, self->member);
    self->calls = (gw_batch){.scope = scope, .first = {1, &self->first_argument}};
    if (trip->gradient)
        add_pushes(scope, self);
    else if (!trip->keys || (gw_keys_read(scope, trip->keys, &keys) &&
                             gw_route_keys(scope, trip->known->terms, &keys, &self->route)))
        add_pulls(scope, self, NULL, 0);
    const char *push = trip->pulls ? GW_PARAMETER_PUSH_PULL : GW_PARAMETER_PUSH;
    gw_batch_start(&self->calls, trip->gradient ? push : GW_PARAMETER_PULL, GW_WITHOUT_CONTEXT);
}

static gw_value *assemble(gw_scope *scope, const journey *self, gw_args answers)
{
    const gw_terms *terms = self->trip.known->terms;
    gw_layout layout = layout_to_come(self);
    gw_tensor *whole =
        self->whole ? self->whole
                    : gw_moved(scope, gw_as_real(scope, gw_arg(scope, answers, 0)), self->device);
    if (whole && !gw_layout_equal(&whole->layout, &layout))
        gw_fail(scope, GW_ERR_PROTOCOL, "%s came in place of %s", GW_SHOW(&whole->layout),
                GW_SHOW(&layout));
    if (!gw_ok(scope) || !gw_is_table(terms))
        return (gw_value *)whole;
    return gw_list(
        scope, GW_ARGS([GW_TRIP_ROWS] = (gw_value *)gw_converted(scope, whole, GW_F32),
                       [GW_TRIP_KEYS] = gw_route_pack(scope, &self->route, 0, gw_part_count(terms)),
                       [GW_TRIP_PLACES] = &self->route.places->value));
}

static void explain_failed_push(gw_error *error, const gw_batch *calls, const char *name)
{
    bool is_open = error->outcome == GW_OUTCOME_UNKNOWN ||
                   (error->outcome == GW_RAN_AND_FAILED && error->status == GW_ERR_NO_MEMORY);
    gw_error_locate(error, "pushing to '%s', of which %s was applied", name,
                    is_open            ? "an unknown part"
                    : calls->succeeded ? "only some"
                                       : "none");
    if (is_open || calls->succeeded)
        error->outcome = GW_OUTCOME_UNKNOWN;
}

static gw_value *come_back(gw_scope *scope, journey *self)
{
    const gw_trip *trip = &self->trip;
    const char *name = trip->known->terms->name;
    gw_row answers = {.scope = scope};
    self->calls.scope = scope;
    self->calls.results = trip->pulls && !self->whole ? &answers : NULL;
    gw_batch_finish(&self->calls);
    gw_value *result =
        trip->pulls && gw_ok(scope) ? assemble(scope, self, gw_row_args(&answers)) : NULL;
    if (!gw_ok(scope) && trip->gradient)
        explain_failed_push(&scope->error, &self->calls, name);
    else
        gw_error_locate(&scope->error, "%s '%s'", trip->keys ? "looking up" : "pulling", name);
    return gw_ok(scope) ? result : NULL;
}

static gw_value *do_nothing(gw_scope *scope, gw_future *unused, void *data)
{
    (void)scope, (void)unused, (void)data;
    return NULL;
}

void gw_trips_await(gw_scope *scope, gw_known *known)
{
    if (gw_ok(scope) && known->queued)
        gw_wait(scope, gw_in_turn(scope, (uint64_t)known->terms->id, do_nothing, NULL));
}

gw_value *gw_trip_run(gw_scope *scope, const gw_trip *trip)
{
    gw_trips_await(scope, trip->known);
    if (!gw_ok(scope))
        return NULL;
    journey self = {.trip = *trip, .member = member_for(scope, trip)};
    gw_scope travelling;
    gw_scope_init_child(&travelling, scope);
    set_out(&travelling, &self);
    gw_value *result = gw_scope_leave_child(&travelling, scope, come_back(&travelling, &self));
    result = result && trip->adapt ? trip->adapt(scope, result, trip->subject) : result;
    if (!gw_ok(scope) && trip->gradient && gw_ok(&travelling))
        scope->error.outcome = GW_OUTCOME_UNKNOWN; /* the push was applied */
    return result;
}

static void free_journey(gw_scope *scope, void *data)
{
    (void)scope;
    journey *self = data;
    gw_object_release(self->trip.known);
    gw_release(self->trip.gradient);
    gw_release(self->trip.keys);
    free(self);
}

static gw_value *arrive(gw_scope *scope, gw_future *unused, void *self)
{
    (void)unused;
    return come_back(scope, self);
}

/* It holds its turn, and a thread, only until all is sent. */
static gw_value *depart(gw_scope *scope, gw_future *unused, void *data)
{
    (void)unused;
    journey *self = data;
    bool is_kept = gw_scope_at_end(scope, free_journey, self);
    set_out(scope, self);
    self->trip.known->queued--;
    gw_future *arrival = gw_then(scope, gw_batch_when_all(&self->calls), arrive, self);
    if (arrival)
        return gw_defer(scope, arrival);
    come_back(scope, self);
    if (!is_kept)
        free_journey(scope, self);
    return NULL;
}

static gw_future *queue_up(gw_scope *scope, const gw_trip *trip)
{
    gw_value *gradient = trip->gradient ? gw_gradient_copy(scope, trip->gradient) : NULL;
    journey *self = gw_ok(scope) ? malloc(sizeof *self) : NULL;
    if (!self)
        return gw_scope_no_memory(scope);
    *self = (journey){.trip = *trip, .member = member_for(scope, trip)};
    self->trip.gradient = gw_keep(gradient);
    gw_object_retain(trip->known);
    gw_keep(trip->keys);
    trip->known->queued++;
    gw_future *future = gw_in_turn(scope, (uint64_t)trip->known->terms->id, depart, self);
    if (!future) {
        trip->known->queued--;
        free_journey(scope, self);
    }
    return future;
}

gw_future *gw_trip_start(gw_scope *scope, const gw_trip *trip)
{
    if (!gw_ok(scope))
        return NULL;
    const gw_terms *terms = trip->known->terms;
    bool is_one_call =
        !trip->gradient && !trip->keys && !trip->known->queued && gw_part_count(terms) == 1;
    gw_future *future = is_one_call ? gw_dispatch(scope, gw_server_of(terms, 0), GW_PARAMETER_PULL,
                                                  GW_ARGS(gw_int(scope, member_for(scope, trip)),
                                                          trip->known->target, gw_int(scope, 0)),
                                                  GW_WITHOUT_CONTEXT, NULL)
                                    : queue_up(scope, trip);
    if (future) {
        future->adapt = trip->adapt;
        future->subject = gw_keep(trip->subject);
    }
    return future;
}
