#include "tests/fuzz/files.h"

gw_buffer *as_file(gw_scope *scope, const char *bytes, size_t length)
{
    gw_buffer *file = gw_scope_create(scope, sizeof *file, NULL);
    require(file);
    file->bytes = (char *)bytes;
    file->size = length;
    return file;
}

void read_every_way(gw_scope *scope, const gw_stored_array *array)
{
    const gw_tensor *whole = gw_stored_whole(scope, array);
    if (!whole)
        return;
    require(whole->buffer->size == array->size && array->offset + array->size <= array->file->size);
    size_t rows = array->layout.rank ? (size_t)array->layout.dims[0] : 0;
    const gw_tensor *half = rows ? gw_stored_rows(scope, array, rows / 2, rows) : NULL;
    if (half)
        require(memcmp(gw_elements(half), whole->buffer->bytes + array->size - half->buffer->size,
                       half->buffer->size) == 0);
}

bool conclude(gw_scope *scope)
{
    gw_scope_clear(scope);
    return gw_ok(scope);
}
