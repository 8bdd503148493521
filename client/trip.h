/* One push, pull or both, to all the parts of a parameter that it concerns.
 *
 * A trip that is started runs on the node's threads. A parameter's trips take turns there until
 * each has been sent, and that keeps them in order. */
#pragma once

#include "proto/rpc/future.h"
#include "train/directory.h"
#include "train/messages.h"

/* What a table's trip brings back, as a list: each key's row once, those keys, and which of them
 * each key that was given is. A dense one's brings the weights. */
enum { GW_TRIP_ROWS, GW_TRIP_KEYS, GW_TRIP_PLACES };

/* It is borrowed, and may be incomplete in a scope that has failed. */
typedef struct gw_trip {
    gw_known *known;
    gw_value *gradient; /* NULL if it only pulls */
    bool pulls;
    gw_value *keys; /* packed, for a lookup */
    gw_reading reading;
    gw_adapter *adapt; /* may be NULL */
    gw_value *subject;
} gw_trip;

gw_value *gw_trip_run(gw_scope *scope, const gw_trip *trip);
gw_future *gw_trip_start(gw_scope *scope, const gw_trip *trip);

/* Waits until those that this node has started have been sent. */
void gw_trips_await(gw_scope *scope, gw_known *known);
