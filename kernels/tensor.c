#include "kernels/tensor.h"

#include "kernels/device.h"
#include "kernels/ops.h"

/* Memory that a meta tensor would take. */
typedef struct phantom {
    gw_buffer buffer;
    gw_tally *tally; /* held; may be NULL */
} phantom;

static void destroy_phantom(void *self)
{
    phantom *gone = self;
    if (gone->tally)
        gw_tally_add(gone->tally, -(int64_t)gone->buffer.size);
    gw_object_release(gone->tally);
}

static gw_buffer *create_buffer(gw_scope *scope, gw_device device, size_t size)
{
    if (device != GW_DEVICE_META)
        return device == GW_DEVICE_CPU ? gw_buffer_create(size) : gw_buffer_on(scope, device, size);
    phantom *made = gw_object_create(sizeof *made, destroy_phantom);
    if (!made)
        return NULL;
    made->buffer.size = size;
    made->tally = scope->modes ? gw_object_retain(scope->modes->meta_bytes) : NULL;
    if (made->tally)
        gw_tally_add(made->tally, (int64_t)size);
    return &made->buffer;
}

static void destroy_tensor(void *self)
{
    gw_tensor *tensor = self;
    gw_object_release(tensor->root == tensor ? (void *)tensor->buffer : tensor->root);
    gw_object_release(tensor->history.tangent);
}

static size_t bytes_of(const gw_tensor *tensor)
{
    return tensor->count * gw_dtype_size(tensor->layout.dtype);
}

bool gw_tensor_recount(gw_scope *scope, gw_tensor *view)
{
    if (!gw_layout_count(scope, &view->layout, &view->count))
        return false;
    view->value.weight = sizeof *view + GW_BLOCK_WEIGHT +
                         (gw_has_elements(view) ? bytes_of(view) + GW_BLOCK_WEIGHT : 0);
    if (!view->count) /* so that it points into the buffer */
        view->offset = 0;
    return true;
}

void gw_tensor_set_row_major(gw_tensor *tensor)
{
    int64_t stride = 1;
    for (size_t i = tensor->layout.rank; i-- > 0;) {
        tensor->strides[i] = stride;
        stride *= tensor->layout.dims[i] ? tensor->layout.dims[i] : 1;
    }
}

static gw_tensor *create_without_buffer(gw_scope *scope, const gw_layout *layout)
{
    gw_tensor *tensor = gw_value_create(scope, GW_TENSOR, sizeof *tensor, destroy_tensor);
    if (!tensor)
        return NULL;
    tensor->layout = *layout;
    tensor->root = tensor;
    if (!gw_tensor_recount(scope, tensor))
        return NULL;
    gw_tensor_set_row_major(tensor);
    return tensor;
}

gw_tensor *gw_tensor_create(gw_scope *scope, const gw_layout *layout)
{
    gw_tensor *tensor = create_without_buffer(scope, layout);
    if (!tensor || (tensor->buffer = create_buffer(scope, layout->device, bytes_of(tensor))))
        return tensor;
    gw_fail(scope, GW_ERR_NO_MEMORY, "out of memory for %s", GW_SHOW(layout));
    return NULL;
}

gw_tensor *gw_tensor_zeros(gw_scope *scope, const gw_layout *layout)
{
    gw_tensor *tensor = gw_tensor_create(scope, layout);
    if (tensor && gw_is_gpu(layout->device))
        return gw_copy_into(scope, tensor, gw_int(scope, 0)) ? tensor : NULL;
    if (tensor && gw_has_elements(tensor))
        memset(gw_elements(tensor), 0, tensor->buffer->size);
    return tensor;
}

gw_tensor *gw_tensor_over(gw_scope *scope, const gw_layout *layout, gw_buffer *buffer)
{
    gw_tensor *tensor = create_without_buffer(scope, layout);
    if (!tensor)
        return NULL;
    if (gw_has_elements(tensor) && buffer->size != bytes_of(tensor)) {
        gw_fail(scope, GW_ERR_INVALID, "%zu bytes do not make %s", buffer->size, GW_SHOW(layout));
        return NULL;
    }
    tensor->buffer = gw_object_retain(buffer);
    if (gw_has_elements(tensor))
        tensor->layout.device = (gw_device)buffer->device;
    return tensor;
}

gw_tensor *gw_tensor_outline(gw_scope *scope, const gw_layout *layout)
{
    gw_layout meta = *layout;
    meta.device = GW_DEVICE_META;
    return create_without_buffer(scope, &meta);
}

gw_tensor *gw_tensor_alias(gw_scope *scope, const gw_tensor *x)
{
    gw_tensor *view = gw_value_create(scope, GW_TENSOR, sizeof *view, destroy_tensor);
    if (!view)
        return NULL;
    view->value.weight = x->value.weight;
    view->layout = x->layout;
    view->count = x->count;
    memcpy(view->strides, x->strides, sizeof view->strides);
    view->offset = x->offset;
    view->root = gw_object_retain(x->root);
    return view;
}

bool gw_is_contiguous(const gw_tensor *tensor)
{
    int64_t stride = 1;
    for (size_t i = tensor->layout.rank; tensor->count && i-- > 0;) {
        if (tensor->layout.dims[i] != 1 && tensor->strides[i] != stride)
            return false;
        stride *= tensor->layout.dims[i];
    }
    return true;
}

gw_tensor *gw_converted(gw_scope *scope, const gw_tensor *x, gw_dtype dtype)
{
    if (!gw_ok(scope))
        return NULL;
    if (dtype == x->layout.dtype && x->count == x->root->count && gw_is_contiguous(x))
        return gw_tensor_over(scope, &x->layout, x->root->buffer);
    gw_layout layout = x->layout;
    layout.dtype = dtype;
    gw_tensor *copy = gw_tensor_create(scope, &layout);
    return copy && gw_copy_into(scope, copy, (gw_value *)x) ? copy : NULL;
}

gw_tensor *gw_snapshot(gw_scope *scope, const gw_tensor *x)
{
    return x ? gw_converted(scope, x, x->layout.dtype) : NULL;
}

gw_tensor *gw_packed(gw_scope *scope, gw_tensor *x)
{
    return !x || gw_is_contiguous(x) ? x : gw_snapshot(scope, x);
}

static bool has_one_holder(const gw_tensor *tensor)
{
    return atomic_load_explicit(&tensor->value.object.holders, memory_order_acquire) == 1;
}

bool gw_tensor_is_private(const gw_tensor *tensor)
{
    const gw_tensor *root = tensor->root;
    return has_one_holder(tensor) && has_one_holder(root) && root->buffer &&
           gw_buffer_is_private(root->buffer) && gw_is_contiguous(tensor);
}

/* It is sure only if each stride clears all that the smaller ones span. */
static bool may_repeat_elements(const gw_tensor *x)
{
    for (size_t i = 0; x->count && i < x->layout.rank; i++) {
        int64_t span = 0;
        for (size_t k = 0; k < x->layout.rank; k++)
            span += k != i && x->strides[k] <= x->strides[i]
                        ? (x->layout.dims[k] - 1) * x->strides[k]
                        : 0;
        if (x->layout.dims[i] > 1 && x->strides[i] <= span)
            return true;
    }
    return false;
}

bool gw_tensor_begin_write(gw_scope *scope, gw_tensor *x, const char *writer)
{
    gw_tensor *root = x->root;
    if (may_repeat_elements(x))
        return gw_fail(scope, GW_ERR_INVALID,
                       "%s with strides %s may repeat elements, so it cannot be written: clone it",
                       GW_SHOW(&x->layout),
                       GW_SHOW_SHAPE(((gw_shape){x->layout.rank, x->strides})));
    if (gw_has_elements(root) && !gw_buffer_is_private(root->buffer)) {
        gw_buffer *own = gw_buffer_copy_to(scope, root->buffer, root->layout.device);
        if (!own)
            return false;
        gw_object_release(root->buffer);
        root->buffer = own;
    }
    root->version++;
    root->last_writer = writer;
    return true;
}

void gw_tensor_take_elements(gw_tensor *root, const gw_tensor *from, const char *writer)
{
    gw_buffer *before = root->buffer;
    root->buffer = gw_object_retain(from->buffer);
    gw_object_release(before);
    root->version++;
    root->last_writer = writer;
}

gw_tensor *gw_as_tensor(gw_scope *scope, const gw_value *value)
{
    return gw_value_expect(scope, value, GW_TENSOR) ? (gw_tensor *)value : NULL;
}

gw_tensor *gw_as_real(gw_scope *scope, const gw_value *value)
{
    gw_tensor *tensor = gw_as_tensor(scope, value);
    if (!tensor || gw_has_elements(tensor))
        return tensor;
    gw_fail(scope, GW_ERR_INVALID, "%s has no elements to read", GW_SHOW(&tensor->layout));
    return NULL;
}

gw_tensor *gw_as_readable(gw_scope *scope, const gw_value *value)
{
    return gw_moved(scope, gw_as_real(scope, value), GW_DEVICE_CPU);
}

gw_tensor *gw_tensor_piece(gw_scope *scope, const gw_tensor *x, size_t first,
                           const gw_layout *layout)
{
    size_t count;
    size_t size = gw_dtype_size(layout->dtype);
    if (!x || !gw_layout_count(scope, layout, &count))
        return NULL;
    gw_buffer *whole = x->root->buffer;
    gw_buffer *piece = gw_scope_own(
        scope, count * size == whole->size
                   ? gw_object_retain(whole)
                   : gw_buffer_slice(whole, ((size_t)x->offset + first) * size, count * size));
    return piece ? gw_tensor_over(scope, layout, piece) : NULL;
}
