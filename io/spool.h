/* Bytes that are set aside in a nameless file under TMPDIR, and then read as if they were in
 * memory. So a large file can be checked to its end before any of it is used. */
#pragma once

#include "base/buffer.h"
#include "io/sink.h"

typedef struct gw_spool gw_spool;

/* The scope owns what these give. */
gw_spool *gw_spool_create(gw_scope *scope);
gw_sink gw_spool_sink(gw_spool *spool);
gw_buffer *gw_spool_finish(gw_scope *scope, gw_spool *spool);
