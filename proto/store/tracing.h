/* The job's trace. Each node sends its spans to the founder at every tick, and the founder writes
 * them out, so a job that fails still leaves all but its last moments. */
#pragma once

#include "proto/rpc/node.h"

/* Opens the file, if the node's settings name one. */
bool gw_tracing_attach(gw_node *node, gw_error *error);

/* On the founder: gives a newcomer a track and has it record, if the job is traced. */
void gw_tracing_enrol(gw_scope *scope, const gw_member *newcomer);

/* Stops recording, and sends what is left. */
void gw_tracing_finish(gw_node *node);
