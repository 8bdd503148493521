/* Turns gradients into messages for the parts of their parameters. */
#pragma once

#include "client/batch.h"
#include "train/directory.h"
#include "train/parts.h"

/* A gradient that is ready to be cut up. */
typedef struct gw_outgoing {
    const gw_known *known;
    gw_value
        *gradient; /* or nil; for a table, a row for each key of the route, in the wire's type */
    gw_route route;
} gw_outgoing;

/* It checks all that one part could refuse after another had been updated, or a round taken. */
gw_outgoing gw_prepare_push(gw_scope *scope, const gw_known *known, gw_value *gradient);

/* The four fields of the push to one part. They last as long as the scope. */
gw_args gw_push_fields(gw_scope *scope, const gw_outgoing *outgoing, size_t part, int64_t round);

/* For GW_PARAMETER_PUSH. All but the blocks of a large one share a message to each server. */
void gw_batch_add_push(gw_batch *batch, const gw_outgoing *outgoing, int64_t round);
