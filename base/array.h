/* Growable arrays of any type. All zeros is an empty array. */
#pragma once

#include "base/heap.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define GW_COUNT_OF(fixed_array) (sizeof(fixed_array) / sizeof((fixed_array)[0]))

static inline size_t gw_smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

#define GW_CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define GW_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type cannot have them */             \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `extra` more items. False when out of memory. */
#define GW_RESERVE(array, extra)                                                                   \
    ((array).count + (extra) <= (array).capacity ||                                                \
     gw_array_grow(&(array).items, &(array).capacity, (array).count + (extra),                     \
                   sizeof *(array).items))

/* False when out of memory, and the item is then not evaluated. */
#define GW_PUSH(array, ...)                                                                        \
    (GW_RESERVE(array, 1) && ((array).items[(array).count++] = (__VA_ARGS__), true))

/* `each` points at one item after another. */
// NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot have them
#define GW_EACH_OF(type, each, array)                                                              \
    for (type *each = (array).items; (array).count && each < (array).items + (array).count; each++)
// NOLINTEND(bugprone-macro-parentheses)

/* Fills the hole with the last item. */
#define GW_REMOVE_AT(array, index) ((array).items[index] = (array).items[--(array).count])

#define GW_CLEAR(array)                                                                            \
    (gw_free((array).items), (array).items = NULL, (array).count = (array).capacity = 0)

bool gw_array_grow(void *items_address, size_t *capacity, size_t needed, size_t item_size);
