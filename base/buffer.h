/* Counted, aligned bytes for tensors and messages. Large blocks are pooled, because touching fresh
 * pages costs as much as copying into them. */
#pragma once

#include "base/clock.h"
#include "base/object.h"

typedef struct gw_buffer {
    gw_object object;
    size_t size;
    char *bytes; /* never NULL; aligned to 64, or to an element if they are another's */
    struct gw_buffer *source; /* held: the one whose bytes it has, or a part of them */
    int device;               /* 0, or the gw_device of the GPU that alone can touch its bytes */
    /* NULL unless its bytes are still arriving. False if those before `end` never will. */
    bool (*await)(struct gw_buffer *self, size_t end);
} gw_buffer;

/* The bytes are not initialised. NULL when out of memory. */
gw_buffer *gw_buffer_create(size_t size);

/* Of the host's. NULL when out of memory. */
gw_buffer *gw_buffer_copy(const gw_buffer *original);

/* Has a buffer that nobody has used yet take the bytes of another of its size, in place of a copy.
 * Nobody else may read those afterwards. False if the two do not suit. */
bool gw_buffer_adopt(gw_buffer *buffer, gw_buffer *source);

/* A part of another's bytes, which it holds. NULL when out of memory. */
gw_buffer *gw_buffer_slice(gw_buffer *whole, size_t offset, size_t size);

/* Bytes of the program's, which are never private. It calls `release`, which may be NULL, at its
 * end or at once if it returns NULL. */
gw_buffer *gw_buffer_borrow(const void *bytes, size_t size, void (*release)(void *), void *owner);

/* The size of the memory that its bytes are a part of. */
size_t gw_buffer_extent(const gw_buffer *buffer);

/* Whether nobody but the caller holds it, so that writing to it disturbs no reader. */
bool gw_buffer_is_private(const gw_buffer *buffer);

enum { GW_SIZE_CLASSES = 256 };

/* Rounds a size of 8 or more up by at most a quarter, and returns the number of that class. */
size_t gw_size_class(size_t size, size_t *capacity);

/* Gives back the pooled blocks that nobody has wanted for two seconds. */
void gw_buffers_trim(gw_time now);
