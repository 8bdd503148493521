/* Writes spans as Chrome-trace JSON, as they come. Not thread-safe. */
#pragma once

#include "base/error.h"
#include "base/spans.h"

/* Later spans are counted and left out, so that the file still opens in a viewer. */
enum { GW_MOST_TRACE_SPANS = 2000000 };

typedef struct gw_trace_file gw_trace_file;

gw_trace_file *gw_trace_file_open(const char *path, gw_error *error);

/* Names the track of a node. Tracks are shown in the order of `position`. */
void gw_trace_file_add_track(gw_trace_file *trace, uint32_t node, const char *name,
                             int64_t position);
void gw_trace_file_add_span(gw_trace_file *trace, uint32_t node, const gw_span *span);
void gw_trace_file_count_dropped(gw_trace_file *trace, int64_t spans);

/* Finishes and frees it, and reports any write that failed on the way. Accepts NULL. */
bool gw_trace_file_close(gw_trace_file *trace, gw_error *error);
