/* safetensors: the length of a header in 8 little-endian bytes, that header as JSON, and then the
 * tensors' elements with no gaps. */
#pragma once

#include "io/formats/array.h"
#include "io/sink.h"

bool gw_is_safetensors(const unsigned char *start, size_t length);

/* In the order in which they lie. The scope owns the list. */
typedef struct gw_stored_arrays {
    size_t count;
    gw_stored_array *items;
} gw_stored_arrays;

gw_stored_arrays gw_safetensors_read(gw_scope *scope, gw_buffer *file);

/* NULL if there is none of that name. */
const gw_stored_array *gw_stored_named(gw_stored_arrays arrays, const char *name);

/* For arrays with a name and a layout, whose elements the caller then writes in the same order.
 * With wider types first they are all aligned. */
void gw_safetensors_write_header(gw_scope *scope, gw_sink sink, gw_stored_arrays arrays);
