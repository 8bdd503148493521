#include "kernels/walk.h"

#include "kernels/tensor.h"

static int64_t stride_in(const gw_tensor *tensor, size_t from_last)
{
    if (!tensor || from_last >= tensor->layout.rank)
        return 0;
    size_t axis = tensor->layout.rank - 1 - from_last;
    return tensor->layout.dims[axis] == 1 ? 0 : tensor->strides[axis];
}

void gw_walk_plan(gw_walk *walk, const gw_tensor *const tensors[GW_WALK_STRANDS])
{
    const gw_layout *whole = &tensors[GW_WALK_OUT]->layout;
    walk->rank = 0;
    for (size_t from_last = 0; from_last < whole->rank; from_last++) {
        int64_t size = whole->dims[whole->rank - 1 - from_last];
        size_t next = walk->rank;
        bool merges = next > 0;
        for (size_t k = 0; k < GW_WALK_STRANDS && size > 1; k++) {
            walk->strides[k][next] = stride_in(tensors[k], from_last);
            merges = merges &&
                     walk->strides[k][next] == walk->strides[k][next - 1] * walk->dims[next - 1];
        }
        if (size > 1 && merges)
            walk->dims[next - 1] *= size;
        else if (size > 1)
            walk->dims[walk->rank++] = size;
    }
    for (size_t k = 0; k < GW_WALK_STRANDS && !walk->rank; k++)
        walk->strides[k][0] = 1;
    if (!walk->rank)
        walk->dims[walk->rank++] = 1;
}
