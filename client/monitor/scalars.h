/* A node's event file for TensorBoard. Each point is written at once, so a crash loses none. */
#pragma once

#include "proto/rpc/node.h"

#include <gradwire/monitor.h>

bool gw_scalars_attach(gw_node *node, gw_error *error);

/* Whether gw_record_scalar would write anything. */
bool gw_records_scalars(const gw_node *node);
