#include "server/table/shard.h"

enum { SAMPLED = 16, SWEPT_FOR_A_KEY = 4, LEAST_SWEPT = 64 };

void gw_shard_init(gw_shard *shard, const gw_terms *terms)
{
    bool has_stamps = terms->max_age || terms->max_bytes;
    size_t share = terms->max_bytes ? (size_t)(terms->max_bytes / terms->shards) : 0;
    shard->candidates.most_bytes = terms->admit_after > 1 ? share / 4 : 0;
    shard->admitted.most_bytes = share - shard->candidates.most_bytes;
    shard->candidates.rows = gw_rows_begin(1, terms->string_keys, has_stamps);
    shard->admitted.rows =
        gw_rows_begin((size_t)terms->layout.dims[1], terms->string_keys, has_stamps);
}

void gw_shard_clear(gw_shard *shard)
{
    gw_rows_clear(&shard->admitted.rows);
    gw_rows_clear(&shard->candidates.rows);
}

/* A stamp is the steps at the row's last use, and may wrap around. A request that began earlier may
 * find one from its future. */
static int32_t age_of(const gw_rows *rows, const gw_visitor *visitor, uint32_t row)
{
    return (int32_t)((uint32_t)visitor->steps - *gw_stamp_of_row(rows, row));
}

static bool is_too_old(const gw_rows *rows, const gw_visitor *visitor, uint32_t row)
{
    return visitor->terms->max_age && age_of(rows, visitor, row) >= visitor->terms->max_age;
}

static void note_use(const gw_rows *rows, const gw_visitor *visitor, uint32_t row)
{
    if (rows->has_stamps)
        *gw_stamp_of_row(rows, row) = (uint32_t)(visitor->steps + (visitor->access == GW_UPDATING));
}

/* The oldest of a few. They lie far apart, since neighbours came together and are used alike, and
 * next to the last few, whose stamps are still in the cache. */
static void evict_one(gw_tenants *tenants, const gw_visitor *visitor)
{
    gw_rows *rows = &tenants->rows;
    uint32_t oldest = tenants->hand = (tenants->hand + 1) % rows->count;
    for (uint32_t i = 1, row = oldest; i < gw_smaller(SAMPLED, rows->count); i++) {
        row += (rows->count - 1) / SAMPLED + 1;
        row -= row < rows->count ? 0 : rows->count;
        oldest = age_of(rows, visitor, row) > age_of(rows, visitor, oldest) ? row : oldest;
    }
    gw_rows_remove(rows, visitor->supply.arena, oldest);
}

static uint32_t take_in(gw_tenants *tenants, gw_visitor *visitor, gw_row_key key)
{
    gw_rows *rows = &tenants->rows;
    while (tenants->most_bytes && rows->count &&
           gw_rows_bytes(rows) + gw_rows_cost(rows, key) > tenants->most_bytes)
        evict_one(tenants, visitor);
    uint32_t row = gw_rows_add(rows, &visitor->supply, key);
    if (row != GW_NO_ROW)
        note_use(rows, visitor, row);
    return row;
}

/* A row that is too old is gone whether or not the broom has come by, so that runs repeat. */
static uint32_t find(gw_rows *rows, const gw_visitor *visitor, gw_row_key key)
{
    uint32_t row = gw_rows_find(rows, key);
    if (row == GW_NO_ROW || !rows->has_stamps)
        return row;
    bool is_gone = is_too_old(rows, visitor, row);
    if (visitor->access != GW_READING && is_gone)
        gw_rows_remove(rows, visitor->supply.arena, row);
    else if (visitor->access != GW_READING)
        note_use(rows, visitor, row);
    return is_gone ? GW_NO_ROW : row;
}

uint32_t gw_tenants_house(gw_tenants *tenants, gw_visitor *visitor, gw_row_key key)
{
    uint32_t row = find(&tenants->rows, visitor, key);
    return row == GW_NO_ROW ? take_in(tenants, visitor, key) : row;
}

static uint32_t admit(gw_shard *shard, gw_visitor *visitor, gw_row_key key)
{
    const gw_rows *rows = &shard->admitted.rows;
    uint32_t row = take_in(&shard->admitted, visitor, key);
    if (row != GW_NO_ROW)
        gw_draw_row(&visitor->terms->recipe, key.hash, rows->width, gw_values_of_row(rows, row));
    return row;
}

static uint32_t count_sighting(gw_shard *shard, gw_visitor *visitor, gw_row_key key)
{
    gw_rows *counts = &shard->candidates.rows;
    uint32_t candidate = find(counts, visitor, key);
    if (candidate == GW_NO_ROW) {
        if ((candidate = take_in(&shard->candidates, visitor, key)) != GW_NO_ROW)
            *gw_values_of_row(counts, candidate) = 1;
        return GW_NO_ROW;
    }
    if (++*gw_values_of_row(counts, candidate) < (float)visitor->terms->admit_after)
        return GW_NO_ROW;
    uint32_t row = admit(shard, visitor, key);
    if (row != GW_NO_ROW)
        gw_rows_remove(counts, visitor->supply.arena, candidate);
    return row;
}

uint32_t gw_shard_reach(gw_shard *shard, gw_visitor *visitor, gw_row_key key)
{
    uint32_t row = find(&shard->admitted.rows, visitor, key);
    if (row != GW_NO_ROW || visitor->access == GW_READING)
        return row;
    if (visitor->terms->admit_after <= 1)
        return admit(shard, visitor, key);
    return visitor->access == GW_SIGHTING ? count_sighting(shard, visitor, key) : GW_NO_ROW;
}

static void sweep(gw_tenants *tenants, const gw_visitor *visitor, size_t most)
{
    gw_rows *rows = &tenants->rows;
    for (size_t left = gw_smaller(most, rows->count); left; left--) {
        tenants->broom = tenants->broom < rows->count ? tenants->broom : 0;
        if (is_too_old(rows, visitor, tenants->broom))
            gw_rows_remove(rows, visitor->supply.arena, tenants->broom);
        else
            tenants->broom++;
    }
}

void gw_shard_sweep(gw_shard *shard, const gw_visitor *visitor, size_t keys)
{
    if (!visitor->terms->max_age || visitor->access == GW_READING ||
        visitor->access == GW_ASSIGNING)
        return;
    sweep(&shard->admitted, visitor, LEAST_SWEPT + SWEPT_FOR_A_KEY * keys);
    sweep(&shard->candidates, visitor, LEAST_SWEPT + SWEPT_FOR_A_KEY * keys);
}
