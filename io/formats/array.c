#include "io/formats/array.h"

bool gw_shape_fills(const gw_layout *layout, size_t width, size_t size)
{
    bool is_empty = false;
    for (size_t i = 0; i < layout->rank; i++) {
        is_empty |= !layout->dims[i];
        if (layout->dims[i] < 0 ||
            (layout->dims[i] && __builtin_mul_overflow(width, (size_t)layout->dims[i], &width)))
            return false;
    }
    return size == (is_empty ? 0 : width);
}

/* Where the element is in the file, given where it is in row-major order. */
static size_t column_major_place(const gw_layout *layout, size_t index)
{
    size_t place = 0;
    for (size_t axis = layout->rank; axis-- > 0; index /= (size_t)layout->dims[axis])
        place = place * (size_t)layout->dims[axis] + index % (size_t)layout->dims[axis];
    return place;
}

static void rearrange(const gw_stored_array *array, size_t first, gw_tensor *into)
{
    size_t width = gw_dtype_size(array->layout.dtype);
    char *to = gw_elements(into);
    for (size_t i = first; i < first + into->count; i++, to += width) {
        size_t place = array->is_column_major ? column_major_place(&array->layout, i) : i;
        const char *from = array->file->bytes + array->offset + place * width;
        for (size_t k = 0; k < width; k++)
            to[k] = from[array->is_big_endian ? width - 1 - k : k];
    }
}

gw_tensor *gw_stored_rows(gw_scope *scope, const gw_stored_array *array, size_t first, size_t end)
{
    gw_layout layout = array->layout;
    size_t count;
    if (array->foreign_type)
        gw_fail(scope, GW_ERR_INVALID, "tensors have no such type as %s", array->foreign_type);
    layout.dims[0] = layout.rank ? (int64_t)(end - first) : 0;
    if (!gw_ok(scope) || !gw_layout_count(scope, &layout, &count))
        return NULL;
    size_t width = gw_dtype_size(layout.dtype);
    size_t skipped = count ? first * (count / (end - first)) : 0;
    size_t offset = array->offset + skipped * width;
    bool is_plain = !array->is_big_endian && !array->is_column_major;
    if (is_plain && (uintptr_t)(array->file->bytes + offset) % width == 0) {
        gw_buffer *slice = gw_scope_own(scope, gw_buffer_slice(array->file, offset, count * width));
        return slice ? gw_tensor_over(scope, &layout, slice) : NULL;
    }
    gw_tensor *copy = gw_tensor_create(scope, &layout);
    if (copy && is_plain)
        memcpy(gw_elements(copy), array->file->bytes + offset, count * width);
    else if (copy)
        rearrange(array, skipped, copy);
    return copy;
}

gw_tensor *gw_stored_whole(gw_scope *scope, const gw_stored_array *array)
{
    return gw_stored_rows(scope, array, 0, array->layout.rank ? (size_t)array->layout.dims[0] : 1);
}
