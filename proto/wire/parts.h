/* A message in transit: its msgpack body first, then the elements of each large tensor. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

#include <gradwire/tensor.h>
#include <stdint.h>

#define GW_MOST_BODY_BYTES ((size_t)64 << 20)
#define GW_MOST_MESSAGE_BYTES ((size_t)32 << 30)
#define GW_MOST_TENSOR_BYTES ((size_t)GW_MAX_TENSOR_BYTES)
enum { GW_MOST_PARTS = 1 << 16 };

/* It holds its buffers. A received part is NULL if there was no memory for it. */
typedef GW_ARRAY(gw_buffer *) gw_parts;

static inline int64_t gw_parts_size(const gw_parts *parts)
{
    size_t size = 0;
    for (size_t i = 0; i < parts->count; i++)
        size += parts->items[i] ? parts->items[i]->size : 0;
    return (int64_t)size;
}

static inline void gw_parts_clear(gw_parts *parts)
{
    for (size_t i = 0; i < parts->count; i++)
        gw_object_release(parts->items[i]);
    GW_CLEAR(*parts);
}
