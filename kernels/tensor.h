/* The inside of a dense tensor. */
#pragma once

#include "base/buffer.h"
#include "base/value.h"

#include <gradwire/tensor.h>

enum { GW_DTYPE_COUNT = GW_U8 + 1 };

typedef enum gw_device { GW_DEVICE_CPU = 0, GW_DEVICE_COUNT } gw_device;

/* All that is known of a tensor without its elements. */
typedef struct gw_layout {
    gw_dtype dtype;
    gw_device device;
    size_t rank;
    int64_t dims[GW_MAX_RANK];
} gw_layout;

/* Where autograd recorded a tensor. The kernels never look at it. */
typedef struct gw_origin {
    uint64_t tape; /* 0 for a tensor that no op recorded */
    uint32_t entry;
    bool is_leaf;
} gw_origin;

typedef struct gw_tensor {
    gw_value value;
    gw_layout layout;
    size_t count;
    gw_buffer *buffer; /* row-major; shared between tensors, so written only while private */
    gw_origin origin;
} gw_tensor;

size_t gw_dtype_size(gw_dtype dtype);
const char *gw_dtype_name(gw_dtype dtype);

static inline bool gw_dtype_is_float(gw_dtype dtype)
{
    return dtype == GW_F32 || dtype == GW_F64;
}

/* Checks the type and the rank. The sizes are checked when they are counted. */
bool gw_layout_make(gw_scope *scope, gw_dtype dtype, gw_shape shape, gw_layout *layout);
/* The number of elements; fails for a negative size or too many bytes. */
bool gw_layout_count(gw_scope *scope, const gw_layout *layout, size_t *count);
bool gw_layout_equal(const gw_layout *a, const gw_layout *b);
/* Turns a dimension that may count from the end into an index. */
bool gw_layout_axis(gw_scope *scope, const gw_layout *layout, int64_t dim, size_t *axis);

static inline gw_shape gw_layout_shape(const gw_layout *layout)
{
    return (gw_shape){layout->rank, layout->dims};
}

/* For messages: "f32[128, 784]". */
typedef struct gw_layout_text {
    char text[8 + 22 * GW_MAX_RANK];
} gw_layout_text;
gw_layout_text gw_layout_format(const gw_layout *layout);
#define GW_SHOW(layout) (gw_layout_format(layout).text)

/* The elements are not initialised. */
gw_tensor *gw_tensor_create(gw_scope *scope, const gw_layout *layout);
/* A tensor with no origin, over a buffer that must be of just the right size. */
gw_tensor *gw_tensor_over(gw_scope *scope, const gw_layout *layout, gw_buffer *buffer);

/* NULL, with an error in the scope, unless the value is a tensor. */
gw_tensor *gw_as_tensor(gw_scope *scope, const gw_value *value);

static inline void *gw_elements(const gw_tensor *tensor)
{
    return tensor->buffer->bytes;
}

/* Any element as a double, which rounds the largest integers. */
double gw_element_as_float(const gw_tensor *tensor, size_t index);
/* An element of an integer tensor. */
int64_t gw_element_as_int(const gw_tensor *tensor, size_t index);

/* A tensor of rank 0, in floating point. */
gw_tensor *gw_tensor_scalar(gw_scope *scope, gw_dtype dtype, double number);

/* A shape as a list of integers, which is how ops take it. */
gw_value *gw_shape_to_list(gw_scope *scope, gw_shape shape);
