/* Filters for gzip. */
#pragma once

#include "io/sink.h"

/* Unpacks a stream if it starts as gzip does, and otherwise passes it through. It goes by the
 * content, since browsers and servers unpack files without renaming them. */
typedef struct gw_gunzip gw_gunzip;

/* Owned by the scope. */
gw_gunzip *gw_gunzip_create(gw_scope *scope, gw_sink output);
gw_sink gw_gunzip_sink(gw_gunzip *gunzip);
/* Fails the scope if the stream ended early. */
void gw_gunzip_finish(gw_scope *scope, gw_gunzip *gunzip);

/* A file by URI, which is packed if its name ends in .gz. The scope owns it. */
gw_output *gw_output_by_name(gw_scope *scope, const char *uri);
