/* One trace's spans on their way from a node to the collector. It waits for none but the last, so a
 * collector that has stopped holds up no other. Not thread-safe. */
#pragma once

#include "proto/rpc/future.h"

typedef struct gw_shipment {
    gw_future *call; /* kept */
    int64_t spans;   /* with those that it reports as dropped */
    size_t bytes;
} gw_shipment;

/* Start it as zeros with the first three. */
typedef struct gw_shipping {
    uint64_t serial; /* for its owner to tell traces of one number apart by */
    size_t trace;
    uint32_t collector;
    bool is_full; /* the collector has no more room */
    GW_ARRAY(gw_shipment) under_way;
    gw_time sampled_at; /* the collector's clock; 0 if never */
    int64_t lost;       /* and not yet reported */
} gw_shipping;

/* Of the batch, those that this trace wants. */
void gw_ship_spans(gw_node *node, gw_shipping *shipping, const gw_span_batch *batch, bool is_last);

void gw_shipping_clear(gw_shipping *shipping);
