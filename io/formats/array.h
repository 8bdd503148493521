/* An array of numbers that lies in a file's bytes, and may be larger than a tensor can be. */
#pragma once

#include "kernels/tensor.h"

typedef struct gw_stored_array {
    const char *name;
    const char *foreign_type; /* the file's name for its type, if tensors have no such type */
    gw_layout layout;
    gw_buffer *file;
    size_t offset, size;
    bool is_big_endian, is_column_major;
} gw_stored_array;

/* Whether the elements of that shape and width take just so many bytes. */
bool gw_shape_fills(const gw_layout *layout, size_t width, size_t size);

/* A row-major tensor of the rows from `first` up to `end`. It shares the file's bytes where it can.
 */
gw_tensor *gw_stored_rows(gw_scope *scope, const gw_stored_array *array, size_t first, size_t end);
gw_tensor *gw_stored_whole(gw_scope *scope, const gw_stored_array *array);
