/* The side of a trace that opens it on every node, takes in their spans and writes the file. */
#pragma once

#include "proto/rpc/node.h"

/* Attaches all of tracing, and opens the trace of the whole job if the settings name a file. */
bool gw_tracing_attach(gw_node *node, gw_error *error);

/* For a node that is closing, while it can still make calls: takes in the rest of that trace, and
 * hands in its own last spans. */
void gw_tracing_finish(gw_node *node);
