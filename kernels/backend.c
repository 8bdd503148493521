#include "kernels/backend.h"

const double *gw_sums_of_squares(gw_scope *scope, gw_args tensors)
{
    double *sums = gw_scope_allocate(scope, tensors.count, sizeof *sums);
    const gw_tensor **packed = gw_scope_allocate(scope, tensors.count, sizeof(gw_tensor *));
    for (size_t i = 0; packed && i < tensors.count; i++)
        packed[i] = gw_packed(scope, gw_as_real(scope, tensors.items[i]));
    for (size_t first = 0, end = 0; packed && first < tensors.count && gw_ok(scope); first = end) {
        gw_device device = packed[first]->layout.device;
        while (end < tensors.count && packed[end]->layout.device == device)
            end++;
        gw_backend_for(device)->sums_of_squares(scope, packed + first, end - first, sums + first);
    }
    return gw_ok(scope) ? sums : NULL;
}
