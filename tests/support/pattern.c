#include "tests/support/pattern.h"

#include "kernels/tensor.h"

static uint64_t element(size_t index)
{
    return (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

gw_value *make_pattern(gw_scope *scope, int64_t bytes)
{
    gw_tensor *tensor = (gw_tensor *)gw_zeros(scope, GW_I64, GW_SHAPE(bytes / 8));
    if (!tensor)
        return NULL;
    uint64_t *elements = gw_elements(tensor);
    for (size_t i = 0; i < tensor->count; i++)
        elements[i] = element(i);
    return &tensor->value;
}

int64_t intact_bytes(gw_scope *scope, gw_value *pattern)
{
    const uint64_t *elements = gw_tensor_data(scope, pattern, GW_I64);
    size_t count = (size_t)gw_size(scope, pattern, 0);
    size_t intact = 0;
    while (intact < count && elements[intact] == element(intact))
        intact++;
    return (int64_t)intact * 8;
}

static gw_value *serve_share_pattern(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    return gw_share(scope, make_pattern(scope, gw_as_int(scope, gw_arg(scope, args, 0))));
}

static gw_value *serve_intact_bytes(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    return gw_int(scope, intact_bytes(scope, gw_arg(scope, args, 0)));
}

void register_pattern_functions(gw_node *node)
{
    gw_register(node, "share_pattern", serve_share_pattern, NULL);
    gw_register(node, "intact_bytes", serve_intact_bytes, NULL);
}
