/* Where a stream of bytes goes. */
#pragma once

#include "base/scope.h"

/* It stops the stream by failing the scope. */
typedef struct gw_sink {
    void (*write)(gw_scope *scope, void *state, const unsigned char *bytes, size_t length);
    void *state;
    uint64_t *expected;  /* if set, it gets the length of the whole stream, where that is known */
    bool is_last_reader; /* so the system need not keep the file in memory */
} gw_sink;

/* Does nothing in a scope that has failed. */
static inline void gw_sink_write(gw_scope *scope, gw_sink sink, const void *bytes, size_t length)
{
    if (gw_ok(scope) && length)
        sink.write(scope, sink.state, bytes, length);
}

/* Bytes that gather in memory, with a NUL after them once there are any. */
typedef struct gw_gathered {
    gw_object object;
    size_t limit;
    GW_ARRAY(char) bytes;
} gw_gathered;

/* The scope owns it. */
gw_gathered *gw_gathered_create(gw_scope *scope, size_t limit);
gw_sink gw_gathering_sink(gw_gathered *gathered);

/* A file that is being written. It appears, whole and durable, once it is finished. If its scope
 * ends before that, nothing is left of it. */
typedef struct gw_output {
    gw_object object;
    gw_sink sink;
    void (*finish)(gw_scope *scope, struct gw_output *self);
} gw_output;

/* These two do nothing in a scope that has failed, and then accept NULL. */
void gw_output_write(gw_scope *scope, gw_output *output, const void *bytes, size_t length);
void gw_output_finish(gw_scope *scope, gw_output *output);
