#include "kernels/sparse.h"

#include "kernels/device.h"
#include "kernels/ops.h"

#include <inttypes.h>

enum { HEIGHT, INDICES, VALUES };

gw_value *gw_sparse_of(gw_scope *scope, int64_t height, gw_value *indices, gw_value *values)
{
    const gw_tensor *index = gw_as_tensor(scope, indices);
    const gw_tensor *rows = gw_as_tensor(scope, values);
    if (!index || !rows)
        return NULL;
    bool has_texts = height == GW_KEYED && index->layout.dtype == GW_U8;
    if (index->layout.rank != 1 || !rows->layout.rank ||
        (!has_texts &&
         (index->layout.dtype != GW_I64 || rows->layout.dims[0] != index->layout.dims[0])))
        return gw_fail(scope, GW_ERR_INVALID,
                       "sparse: expected an i64 vector and a row for each index, got %s and %s",
                       GW_SHOW(&index->layout), GW_SHOW(&rows->layout));
    indices = (gw_value *)gw_moved(scope, index, GW_DEVICE_CPU);
    return gw_sequence_create(scope, GW_SPARSE, GW_ARGS(gw_int(scope, height), indices, values));
}

gw_value *gw_sparse(gw_scope *scope, int64_t height, gw_value *indices, gw_value *values)
{
    if (height < 0)
        gw_fail(scope, GW_ERR_INVALID, "sparse: the height cannot be %" PRId64, height);
    return gw_sparse_of(scope, height, indices, values);
}

gw_value *gw_keyed(gw_scope *scope, gw_value *keys, gw_value *rows)
{
    gw_layout shape;
    gw_tensor *packed = gw_keys_pack(scope, keys, &shape);
    const gw_tensor *given = gw_as_real(scope, rows);
    if (!packed || !given)
        return NULL;
    gw_layout flat = given->layout;
    flat.rank -= flat.rank > 0;
    if (!given->layout.rank || !gw_same_shape(&flat, &shape))
        return gw_fail(scope, GW_ERR_INVALID, "keyed: keys of shape %s cannot have the rows %s",
                       GW_SHOW_SHAPE(gw_layout_shape(&shape)), GW_SHOW(&given->layout));
    size_t count;
    gw_layout_count(scope, &shape, &count);
    flat = (gw_layout){flat.dtype, flat.device, 2, {(int64_t)count, gw_last_size(&given->layout)}};
    return gw_sparse_of(scope, GW_KEYED, &packed->value,
                        (gw_value *)gw_tensor_piece(scope, gw_snapshot(scope, given), 0, &flat));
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

gw_value *gw_sparse_raw_indices(gw_scope *scope, const gw_value *sparse)
{
    return part_of(scope, sparse, INDICES);
}

bool gw_is_keyed(const gw_value *value)
{
    return gw_kind_of(value) == GW_SPARSE &&
           ((const gw_scalar *)((const gw_sequence *)value)->items[HEIGHT])->integer == GW_KEYED;
}

bool gw_sparse_keys(gw_scope *scope, const gw_value *keyed, gw_keys *keys)
{
    int64_t rows = gw_size(scope, part_of(scope, keyed, VALUES), 0);
    if (gw_keys_read(scope, part_of(scope, keyed, INDICES), keys) && keys->count != (size_t)rows)
        gw_fail(scope, GW_ERR_INVALID, "keyed: there are %zu keys for %" PRId64 " rows",
                keys->count, rows);
    return gw_ok(scope);
}

/* They are checked when they are read, because a received tensor is made before its elements come.
 */
gw_value *gw_sparse_indices(gw_scope *scope, const gw_value *sparse)
{
    gw_keys keys;
    if (gw_is_keyed(sparse))
        return gw_sparse_keys(scope, sparse, &keys) && keys.texts ? gw_keys_to_list(scope, &keys)
                                                                  : part_of(scope, sparse, INDICES);
    int64_t height = gw_sparse_height(scope, sparse);
    const gw_tensor *indices = (const gw_tensor *)part_of(scope, sparse, INDICES);
    for (size_t i = 0; indices && gw_has_elements(indices) && i < indices->count; i++) {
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

bool gw_layout_of(gw_scope *scope, const gw_value *dense_or_sparse, gw_layout *layout)
{
    bool is_sparse = gw_kind_of(dense_or_sparse) == GW_SPARSE;
    const gw_tensor *rows =
        gw_as_tensor(scope, is_sparse ? gw_sparse_values(scope, dense_or_sparse) : dense_or_sparse);
    *layout = rows ? rows->layout : (gw_layout){0};
    if (is_sparse)
        layout->dims[0] = gw_sparse_height(scope, dense_or_sparse);
    return rows != NULL;
}

gw_value *gw_moved_if_tensor(gw_scope *scope, gw_value *value, gw_device device)
{
    if (gw_kind_of(value) != GW_SPARSE)
        return gw_if_tensor(value) ? (gw_value *)gw_moved(scope, (gw_tensor *)value, device)
                                   : value;
    gw_value *rows = gw_sparse_values(scope, value);
    gw_value *moved = (gw_value *)gw_moved(scope, (gw_tensor *)rows, device);
    return moved == rows ? value
                         : gw_sparse_of(scope, gw_sparse_height(scope, value),
                                        part_of(scope, value, INDICES), moved);
}

gw_value *gw_sparse_sum(gw_scope *scope, const gw_value *a, const gw_value *b)
{
    gw_value *zero = GW_INT_ARG(0);
    return gw_sparse_of(scope, gw_sparse_height(scope, a),
                        GW_RUN(cat, zero, part_of(scope, a, INDICES), part_of(scope, b, INDICES)),
                        GW_RUN(cat, zero, part_of(scope, a, VALUES), part_of(scope, b, VALUES)));
}

gw_value *gw_sparse_add_up(gw_scope *scope, const gw_value *sparse, gw_value *places,
                           int64_t height)
{
    gw_layout whole;
    if (!gw_layout_of(scope, sparse, &whole))
        return NULL;
    whole.dims[0] = height;
    return GW_RUN(index_add, gw_sparse_values(scope, sparse), GW_INT_ARG(0), places,
                  gw_shape_to_list(scope, gw_layout_shape(&whole)));
}

gw_value *gw_to_dense(gw_scope *scope, gw_value *tensor)
{
    if (gw_kind_of(tensor) != GW_SPARSE || !gw_ok(scope))
        return gw_keep_in(scope, (gw_value *)gw_as_tensor(scope, tensor));
    if (gw_is_keyed(tensor))
        return gw_fail(scope, GW_ERR_INVALID, "to_dense: keyed rows have no dense form");
    gw_value *dense = gw_sparse_add_up(scope, tensor, gw_sparse_indices(scope, tensor),
                                       gw_sparse_height(scope, tensor));
    gw_error_locate(&scope->error, "to_dense");
    return dense;
}

static gw_value *coalesce(gw_scope *scope, gw_value *sparse)
{
    gw_value *zero = GW_INT_ARG(0);
    gw_value *indices = gw_sparse_indices(scope, sparse);
    const int64_t *index = gw_tensor_data(scope, indices, GW_I64);
    const int64_t *order = gw_tensor_data(scope, GW_RUN(argsort, indices, zero), GW_I64);
    gw_tensor *places = order ? gw_tensor_create(scope, &((gw_tensor *)indices)->layout) : NULL;
    gw_tensor *distinct = places ? gw_tensor_create(scope, &places->layout) : NULL;
    if (!distinct)
        return NULL;
    int64_t count = 0;
    for (size_t i = 0; i < places->count; i++) {
        if (!i || index[order[i]] != index[order[i - 1]])
            ((int64_t *)gw_elements(distinct))[count++] = index[order[i]];
        ((int64_t *)gw_elements(places))[order[i]] = count - 1;
    }
    return gw_sparse(scope, gw_sparse_height(scope, sparse),
                     GW_RUN(clone, GW_RUN(slice, &distinct->value, zero, zero, GW_INT_ARG(count))),
                     gw_sparse_add_up(scope, sparse, &places->value, count));
}

static gw_value *coalesce_keyed(gw_scope *scope, gw_value *keyed)
{
    gw_keys keys;
    gw_distinct distinct;
    if (!gw_sparse_keys(scope, keyed, &keys) || !gw_keys_distinct(scope, &keys, &distinct))
        return NULL;
    return gw_sparse_of(
        scope, GW_KEYED, (gw_value *)gw_keys_pick(scope, &keys, distinct.firsts, distinct.count),
        gw_sparse_add_up(scope, keyed, &distinct.places->value, (int64_t)distinct.count));
}

gw_value *gw_coalesce(gw_scope *scope, gw_value *sparse)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope work;
    gw_scope_init_child(&work, scope);
    gw_value *result = (gw_is_keyed(sparse) ? coalesce_keyed : coalesce)(&work, sparse);
    gw_error_locate(&work.error, "coalesce");
    return gw_scope_leave_child(&work, scope, result);
}
