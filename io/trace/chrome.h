/* A trace's file: Chrome's JSON, which Perfetto opens. docs/tracing.md has what we put in it. */
#pragma once

#include "io/sink.h"
#include "io/trace/timeline.h"

enum { GW_TRACE_FORMAT = 1 };

/* The category of the slices that are no spans, and only hold the head of an arrow. */
#define GW_ARROW_CARRIER "arrow"

/* Both do nothing in a scope that has failed. Errors do not name the file. */
void gw_chrome_write(gw_scope *scope, const gw_timeline *timeline, gw_output *output);
/* Resolved. */
gw_timeline *gw_chrome_read(gw_scope *scope, const char *uri);
