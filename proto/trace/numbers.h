/* The founder gives each trace its number, so that one bit names it on every node. */
#pragma once

#include "proto/rpc/node.h"

/* The founder's own trace of the whole job has this one, if it has such a trace. */
enum { GW_JOBS_TRACE = 0 };

bool gw_trace_numbers_attach(gw_node *node, gw_error *error);
