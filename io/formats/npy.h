/* NumPy's .npy: a mark, a version, the length of a header, that header as a Python dict, and then
 * the elements. */
#pragma once

#include "io/formats/array.h"
#include "io/sink.h"

bool gw_is_npy(const unsigned char *start, size_t length);

/* Its name is empty. */
gw_stored_array gw_npy_read(gw_scope *scope, gw_buffer *file);

/* For f32 or f64. The caller then writes the elements. */
void gw_npy_write_header(gw_scope *scope, gw_sink sink, const gw_layout *layout);
