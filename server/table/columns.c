#include "server/table/columns.h"

#include "train/pieces.h"

#include <gradwire/factories.h>

gw_value *gw_rows_keys(gw_scope *scope, const gw_rows *rows)
{
    size_t length = rows->count;
    for (uint32_t row = 0; rows->has_texts && row < rows->count; row++)
        length += strlen(gw_key_of_row(rows, row)->text);
    gw_value *keys = gw_empty(scope, rows->has_texts ? GW_U8 : GW_I64, GW_SHAPE((int64_t)length));
    char *text = keys ? gw_elements((gw_tensor *)keys) : NULL;
    uint64_t *ids = (uint64_t *)text;
    for (uint32_t row = 0; keys && row < rows->count; row++) {
        if (rows->has_texts)
            text = stpcpy(text, gw_key_of_row(rows, row)->text) + 1;
        else
            ids[row] = gw_unscramble(gw_key_of_row(rows, row)->hash);
    }
    return keys;
}

static const void *start_of(const gw_rows *rows, gw_column column, uint32_t row)
{
    if (column == GW_COLUMN_STAMPS)
        return gw_stamp_of_row(rows, row);
    return column == GW_COLUMN_STATE ? gw_state_of_row(rows, row) : gw_values_of_row(rows, row);
}

static gw_value *gather(gw_scope *scope, const gw_rows *rows, gw_column column, size_t width)
{
    gw_value *all = gw_empty(scope, column == GW_COLUMN_STAMPS ? GW_I32 : GW_F32,
                             GW_SHAPE(rows->count, (int64_t)width));
    size_t page = (size_t)1 << rows->page_bits;
    for (size_t row = 0; all && row < rows->count; row += page)
        memcpy((float *)gw_elements((gw_tensor *)all) + row * width,
               start_of(rows, column, (uint32_t)row),
               gw_smaller(page, rows->count - row) * width * sizeof(float));
    return all;
}

static void add_columns(gw_row *piece, const gw_tenants *tenants, const char *const *names)
{
    gw_scope *scope = piece->scope;
    const gw_rows *rows = &tenants->rows;
    gw_row_put(piece, names[GW_COLUMN_KEYS], gw_rows_keys(scope, rows));
    gw_row_put(piece, names[GW_COLUMN_VALUES], gather(scope, rows, GW_COLUMN_VALUES, rows->width));
    if (rows->state_width)
        gw_row_put(piece, names[GW_COLUMN_STATE],
                   gather(scope, rows, GW_COLUMN_STATE, rows->state_width));
    if (!rows->has_stamps)
        return;
    gw_row_put(piece, names[GW_COLUMN_STAMPS], gather(scope, rows, GW_COLUMN_STAMPS, 1));
    gw_row_put(
        piece, names[GW_COLUMN_CURSORS],
        gw_tensor_from(scope, GW_I64, GW_SHAPE(2), (int64_t[]){tenants->hand, tenants->broom}));
}

gw_value *gw_shard_capture(gw_scope *scope, const gw_shard *shard, const gw_terms *terms)
{
    gw_row piece = {.scope = scope};
    add_columns(&piece, &shard->admitted, gw_column_names[0]);
    if (terms->admit_after > 1)
        add_columns(&piece, &shard->candidates, gw_column_names[1]);
    return gw_map(scope, gw_row_args(&piece));
}

size_t gw_shard_weigh(const gw_shard *shard)
{
    return gw_rows_bytes(&shard->admitted.rows) + gw_rows_bytes(&shard->candidates.rows);
}

void gw_shard_set(gw_shard *shard, gw_visitor *visitor, gw_row_key key, const gw_given_rows *given,
                  size_t position)
{
    gw_tenants *tenants = given->are_candidates ? &shard->candidates : &shard->admitted;
    const gw_rows *rows = &tenants->rows;
    uint32_t row = gw_tenants_house(tenants, visitor, key);
    if (row == GW_NO_ROW)
        return;
    memcpy(gw_values_of_row(rows, row), given->values + position * rows->width,
           rows->width * sizeof(float));
    if (given->state && given->state_width == rows->state_width)
        memcpy(gw_state_of_row(rows, row), given->state + position * rows->state_width,
               rows->state_width * sizeof(float));
    if (given->stamps && rows->has_stamps)
        *gw_stamp_of_row(rows, row) = given->stamps[position];
}
