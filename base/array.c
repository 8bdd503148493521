#include "base/array.h"

#include <string.h>

bool gw_array_grow(void *items_address, size_t *capacity, size_t needed, size_t item_size)
{
    size_t wanted = *capacity ? *capacity * 2 : 8;
    if (wanted < needed)
        wanted = needed;
    void *items; /* copied, because the real pointer has another type */
    memcpy(&items, items_address, sizeof items);
    size_t size;
    if (__builtin_mul_overflow(wanted, item_size, &size))
        return false;
    items = items ? realloc(items, size) : gw_allocate(size);
    if (!items)
        return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = wanted;
    return true;
}
