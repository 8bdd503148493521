/* What `gradwire trace` finds, as the map that --json prints. docs/tracing.md has its keys. */
#pragma once

#include "base/value.h"
#include "cli/trace/path.h"

gw_value *gw_trace_summary(gw_scope *scope, gw_steps *steps);

/* The same for people. */
void gw_print_trace_summary(gw_scope *scope, gw_value *summary);
