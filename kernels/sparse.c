/* A sparse tensor is a sequence of its three parts. */
#include "kernels/tensor.h"

#include <inttypes.h>

enum { HEIGHT, INDICES, VALUES };

gw_value *gw_sparse(gw_scope *scope, int64_t height, gw_value *indices, gw_value *values)
{
    const gw_tensor *index = gw_as_tensor(scope, indices);
    const gw_tensor *rows = gw_as_tensor(scope, values);
    if (!index || !rows)
        return NULL;
    if (height < 0)
        return gw_fail(scope, GW_ERR_INVALID, "sparse: the height cannot be %" PRId64, height);
    if (index->layout.dtype != GW_I64 || index->layout.rank != 1 || !rows->layout.rank ||
        rows->layout.dims[0] != index->layout.dims[0])
        return gw_fail(scope, GW_ERR_INVALID,
                       "sparse: expected an i64 vector and a row for each index, got %s and %s",
                       GW_SHOW(&index->layout), GW_SHOW(&rows->layout));
    return gw_sequence_create(scope, GW_SPARSE, GW_ARGS(gw_int(scope, height), indices, values));
}

static gw_value *part_of(gw_scope *scope, const gw_value *sparse, size_t which)
{
    return gw_value_expect(scope, sparse, GW_SPARSE) ? ((const gw_sequence *)sparse)->items[which]
                                                     : NULL;
}

int64_t gw_sparse_height(gw_scope *scope, const gw_value *sparse)
{
    return gw_as_int(scope, part_of(scope, sparse, HEIGHT));
}

/* They are checked when they are read, because a received tensor is made before its elements come.
 */
gw_value *gw_sparse_indices(gw_scope *scope, const gw_value *sparse)
{
    int64_t height = gw_sparse_height(scope, sparse);
    const gw_tensor *indices = (const gw_tensor *)part_of(scope, sparse, INDICES);
    for (size_t i = 0; indices && i < indices->count; i++) {
        int64_t index = gw_element_as_int(indices, i);
        if (index < 0 || index >= height)
            return gw_fail(scope, GW_ERR_INVALID,
                           "sparse: index %" PRId64 " is outside a height of %" PRId64, index,
                           height);
    }
    return (gw_value *)indices;
}

gw_value *gw_sparse_values(gw_scope *scope, const gw_value *sparse)
{
    return part_of(scope, sparse, VALUES);
}
