/* All that is known of a tensor without its elements. */
#pragma once

#include "base/value.h"
#include "kernels/dtype.h"

#include <gradwire/device.h>

/* The numbers cross the wire and never change. */
typedef enum gw_device {
    GW_DEVICE_CPU = 0,
    GW_DEVICE_META = 1,
    GW_DEVICE_GPU = 2, /* cuda:0, which the others follow */
    GW_DEVICE_COUNT = GW_DEVICE_GPU + GW_MAX_GPUS
} gw_device;

static inline bool gw_is_gpu(gw_device device)
{
    return device >= GW_DEVICE_GPU;
}

static inline gw_device gw_gpu_device(int number)
{
    return (gw_device)(GW_DEVICE_GPU + number);
}

static inline int gw_gpu_number(gw_device device)
{
    return (int)device - GW_DEVICE_GPU;
}

typedef struct gw_layout {
    gw_dtype dtype;
    gw_device device;
    size_t rank;
    int64_t dims[GW_MAX_RANK];
} gw_layout;

/* Where the scope's new tensors go. */
static inline gw_device gw_scope_device(const gw_scope *scope)
{
    if (!scope)
        return GW_DEVICE_CPU;
    return scope->modes && scope->modes->meta_bytes ? GW_DEVICE_META : (gw_device)scope->device;
}

/* On the scope's device. Checks the type and the rank; the sizes are checked when counted. */
bool gw_layout_make(gw_scope *scope, gw_dtype dtype, gw_shape shape, gw_layout *layout);
/* The number of elements; fails for a negative size or too many bytes. */
bool gw_layout_count(gw_scope *scope, const gw_layout *layout, size_t *count);

bool gw_same_shape(const gw_layout *a, const gw_layout *b);
/* In type and shape. */
bool gw_layout_equal(const gw_layout *a, const gw_layout *b);
/* Fails the scope with "A and B `problem`". */
bool gw_layouts_clash(gw_scope *scope, const gw_layout *a, const gw_layout *b, const char *problem);

/* Turns a dimension that may count from the end into an index. */
bool gw_layout_axis(gw_scope *scope, const gw_layout *layout, int64_t dim, size_t *axis);
void gw_layout_drop(gw_layout *layout, size_t axis);
/* Grows `joint` so that `other` broadcasts to it. False, with no error, if they cannot agree. */
bool gw_layout_broadcast(gw_layout *joint, const gw_layout *other);
bool gw_broadcasts_to(const gw_layout *small, const gw_layout *large);

static inline gw_shape gw_layout_shape(const gw_layout *layout)
{
    return (gw_shape){layout->rank, layout->dims};
}

/* 1 for a scalar. */
static inline int64_t gw_last_size(const gw_layout *layout)
{
    return layout->rank ? layout->dims[layout->rank - 1] : 1;
}

/* A tensor seen as [outer, size, inner] around one of its dimensions. */
typedef struct gw_axis_view {
    size_t outer, size, inner;
} gw_axis_view;

/* `dim` must have passed gw_layout_axis. */
gw_axis_view gw_view_around(const gw_layout *layout, int64_t dim);

/* For messages: "f32[128, 784]", and the same without the type. A GPU's number is left out, since
 * ranks compare these. */
typedef struct gw_layout_text {
    char text[16 + 22 * GW_MAX_RANK];
} gw_layout_text;
gw_layout_text gw_layout_format(const gw_layout *layout);
gw_layout_text gw_shape_format(gw_shape shape);
#define GW_SHOW(layout) (gw_layout_format(layout).text)
#define GW_SHOW_SHAPE(shape) (gw_shape_format(shape).text)

/* A shape as a list of integers, which is how ops take it. */
gw_value *gw_shape_to_list(gw_scope *scope, gw_shape shape);
/* The other way. The sizes are checked when counted. */
void gw_layout_read_shape(gw_scope *scope, gw_layout *layout, gw_args sizes);
