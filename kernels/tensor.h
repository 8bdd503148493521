/* The inside of a dense tensor.
 *
 * A root is contiguous and holds a buffer of just its size. A view holds its root, and so sees
 * every write. Two roots, or a root and a message, may share a buffer: the one that writes copies
 * it. */
#pragma once

#include "base/buffer.h"
#include "kernels/layout.h"

typedef struct gw_tensor gw_tensor;

/* What autograd knows of a tensor. The kernels never look at it. */
typedef struct gw_history {
    uint64_t tape; /* 0 for a tensor that no op recorded */
    uint64_t leaf; /* 0, or the number that all versions of one leaf share */
    uint32_t entry;
    bool is_detached;   /* a view that takes no part in its root's history */
    uint64_t rewrites;  /* of its root's history, by changes in place, when this one was made */
    gw_tensor *tangent; /* held */
} gw_history;

struct gw_tensor {
    gw_value value;
    gw_layout layout;
    size_t count;
    int64_t strides[GW_MAX_RANK], offset; /* in elements, and never negative */
    gw_tensor *root;                      /* held, unless it is this tensor */

    /* A root's alone. */
    gw_buffer *buffer; /* on the meta device it has a size but no bytes, and may be NULL */
    uint64_t version;  /* how often it was written in place */
    const char *last_writer;

    gw_history history;
};

/* The elements are not initialised. */
gw_tensor *gw_tensor_create(gw_scope *scope, const gw_layout *layout);
gw_tensor *gw_tensor_zeros(gw_scope *scope, const gw_layout *layout);
/* A root over a buffer that must be of just the right size. Unless it is meta, it is on the
 * buffer's device, whatever the layout says. */
gw_tensor *gw_tensor_over(gw_scope *scope, const gw_layout *layout, gw_buffer *buffer);
/* A root of that layout over the elements of a contiguous x from `first` on. It costs no copy, and
 * keeps them as they are now. x may be NULL in a scope that has failed. */
gw_tensor *gw_tensor_piece(gw_scope *scope, const gw_tensor *x, size_t first,
                           const gw_layout *layout);
/* A meta tensor that stands for a type and a shape, and that no count of memory includes. */
gw_tensor *gw_tensor_outline(gw_scope *scope, const gw_layout *layout);

/* A view of all of x. Change its shape, strides and offset, and then have it counted. */
gw_tensor *gw_tensor_alias(gw_scope *scope, const gw_tensor *x);
bool gw_tensor_recount(gw_scope *scope, gw_tensor *view);
void gw_tensor_set_row_major(gw_tensor *tensor);

/* These three accept NULL in a scope that has failed. */

/* A new root with x's elements, and no history. It shares x's buffer where it can. */
gw_tensor *gw_snapshot(gw_scope *scope, const gw_tensor *x);
/* The same in another type. */
gw_tensor *gw_converted(gw_scope *scope, const gw_tensor *x, gw_dtype dtype);
/* x itself if it is contiguous, and otherwise a snapshot. */
gw_tensor *gw_packed(gw_scope *scope, gw_tensor *x);

/* Readies x to be written in place by `writer`, a string that lasts. False if x repeats elements.
 */
bool gw_tensor_begin_write(gw_scope *scope, gw_tensor *x, const char *writer);
/* The same for a root that is to have all the elements of another. */
void gw_tensor_take_elements(gw_tensor *root, const gw_tensor *from, const char *writer);

bool gw_is_contiguous(const gw_tensor *tensor);
/* Whether it is contiguous, and only its one holder could notice a write. */
bool gw_tensor_is_private(const gw_tensor *tensor);

static inline bool gw_has_elements(const gw_tensor *tensor)
{
    return tensor->layout.device != GW_DEVICE_META;
}

/* NULL, with an error in the scope, unless the value is a tensor. */
gw_tensor *gw_as_tensor(gw_scope *scope, const gw_value *value);
/* The same for one that has elements. */
gw_tensor *gw_as_real(gw_scope *scope, const gw_value *value);
/* The same on the CPU. For a GPU's it waits, and gives a copy with no history. */
gw_tensor *gw_as_readable(gw_scope *scope, const gw_value *value);

/* NULL, with no error, for any other value. */
static inline gw_tensor *gw_if_tensor(const gw_value *value)
{
    return value && value->kind == GW_TENSOR ? (gw_tensor *)value : NULL;
}

/* The first element, in its device's memory. */
static inline void *gw_elements(const gw_tensor *tensor)
{
    return tensor->root->buffer->bytes +
           (size_t)tensor->offset * gw_dtype_size(tensor->layout.dtype);
}

/* Element `index` in row-major order, as a double, which rounds the largest integers. */
double gw_element_as_float(const gw_tensor *tensor, size_t index);
/* The same of an integer or boolean tensor. */
int64_t gw_element_as_int(const gw_tensor *tensor, size_t index);
