/* Moving values between devices, with its derivative. */
#include "autograd/apply.h"
#include "kernels/device.h"
#include "kernels/sparse.h"

#include <gradwire/ops.h>
#include <gradwire/views.h>

gw_value *gw_apply_move(gw_scope *scope, gw_value *x, gw_device device, const void *caller)
{
    if (LAYOUT(x)->device == device || LAYOUT(x)->device == GW_DEVICE_META)
        return x;
    return gw_apply_op(scope, GW_OP_move, GW_ARGS(x, GW_INT_ARG(device)), caller);
}

/* Every gradient is then brought to where its argument is. */
GW_RULE(of_move)
{
    return change;
}
GW_LINEAR(move, of_move, "");

const char *gw_device_of(gw_scope *scope, const gw_value *tensor)
{
    gw_layout layout;
    return gw_layout_of(scope, tensor, &layout)
               ? gw_scope_print(scope, "%s", GW_SHOW_DEVICE(layout.device))
               : "";
}

typedef struct destination {
    gw_device device;
    bool widens;
    const void *caller;
} destination;

static gw_value *move_one(gw_scope *scope, gw_value *tensor, void *data)
{
    const destination *to = data;
    if (tensor->kind == GW_SPARSE) {
        gw_value *rows = gw_sparse_values(scope, tensor);
        return gw_sparse_of(scope, gw_sparse_height(scope, tensor),
                            gw_sparse_raw_indices(scope, tensor),
                            rows ? move_one(scope, rows, data) : NULL);
    }
    gw_dtype dtype = LAYOUT(tensor)->dtype;
    tensor = gw_apply_move(scope, tensor, to->device, to->caller);
    return to->widens && (dtype == GW_F16 || dtype == GW_BF16) ? gw_cast(scope, tensor, GW_F32)
                                                               : gw_keep_in(scope, tensor);
}

static gw_value *move_all(gw_scope *scope, gw_value *value, const char *device, destination to)
{
    if (!gw_ok(scope) || !gw_device_open(device, &to.device, &scope->error))
        return NULL;
    return gw_map_tensors(scope, value, move_one, &to);
}

gw_value *gw_to_device(gw_scope *scope, gw_value *value, const char *device)
{
    return move_all(scope, value, device, (destination){.caller = GW_CALLER});
}

gw_value *gw_to_cpu_widened(gw_scope *scope, gw_value *value)
{
    return move_all(scope, value, "cpu", (destination){.widens = true, .caller = GW_CALLER});
}

static gw_args items_in(gw_scope *scope, gw_value *list, const char *what)
{
    gw_args items = gw_value_expect(scope, list, GW_LIST) ? gw_items(scope, list) : GW_NO_ARGS;
    if (!items.count)
        gw_fail(scope, GW_ERR_INVALID, "the list of %s is empty", what);
    return items;
}

gw_value *gw_broadcast_to_devices(gw_scope *scope, gw_value *value, gw_value *devices)
{
    gw_args names = items_in(scope, devices, "devices");
    gw_row copies = {.scope = scope};
    for (size_t i = 0; i < names.count; i++)
        gw_row_add(&copies, gw_to_device(scope, value, gw_string_arg(scope, names, i)));
    return gw_list(scope, gw_row_args(&copies));
}

gw_value *gw_scatter_to_devices(gw_scope *scope, gw_value *x, int dim, gw_value *devices)
{
    gw_args names = items_in(scope, devices, "devices");
    int64_t size = gw_size(scope, x, dim);
    int64_t count = (int64_t)names.count;
    gw_row shares = {.scope = scope};
    for (int64_t i = 0, start = 0; i < count; i++) {
        int64_t end = start + size / count + (i < size % count);
        gw_row_add(&shares, gw_to_device(scope, gw_slice(scope, x, dim, start, end),
                                         gw_string_arg(scope, names, (size_t)i)));
        start = end;
    }
    return gw_list(scope, gw_row_args(&shares));
}

gw_value *gw_gather_to_device(gw_scope *scope, gw_value *parts, int dim, const char *device)
{
    return gw_cat(scope, dim, items_in(scope, gw_to_device(scope, parts, device), "parts"));
}
