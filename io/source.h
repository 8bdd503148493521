/* Reads a file by URI as a stream, and unpacks it if it is gzipped. */
#pragma once

#include "io/sink.h"

#include <gradwire/io.h>

/* Errors do not name the source, because the caller does. */
void gw_source_read(gw_scope *scope, const char *uri, gw_sink sink);
/* The same, and tells `progress`, which may be NULL, how many of the stored bytes it has read. */
void gw_source_read_telling(gw_scope *scope, const char *uri, gw_sink sink, gw_progress *progress,
                            void *data);
