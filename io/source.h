/* Reads bytes from a path or a URL as a stream, and unpacks them if they are gzipped. */
#pragma once

#include "base/scope.h"

/* Takes the next bytes. It stops the reading by failing the scope. */
typedef struct gw_sink {
    void (*write)(gw_scope *scope, void *state, const unsigned char *bytes, size_t length);
    void *state;
} gw_sink;

/* Errors do not name the source, because the caller does. */
void gw_source_read(gw_scope *scope, const char *path_or_url, gw_sink sink);
