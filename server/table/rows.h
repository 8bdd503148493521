/* Rows of floats by key. They are numbered from 0 with no gaps, and lie in pages, so that each
 * costs only its key, its stamp and a share of the index. Not thread-safe. */
#pragma once

#include "kernels/keys.h"
#include "server/table/index.h"

typedef struct gw_row_key {
    uint64_t hash; /* which is all there is to an id */
    const char *text;
} gw_row_key;

typedef union gw_kept_key {
    uint64_t hash;
    char *text; /* its own */
} gw_kept_key;

typedef struct gw_page {
    char *bytes;  /* the keys of all its rows, then their stamps, and then their values */
    float *state; /* NULL without an optimizer that keeps any */
} gw_page;

typedef struct gw_rows {
    gw_index index;
    GW_ARRAY(gw_page) pages;
    uint32_t count;
    uint32_t page_bits;
    size_t values_at; /* in a page */
    size_t width, state_width;
    const float *first_state;
    bool has_texts, has_stamps;
    size_t text_bytes;
} gw_rows;

/* It takes no memory until it has a row. */
gw_rows gw_rows_begin(size_t width, bool has_texts, bool has_stamps);
void gw_rows_clear(gw_rows *rows);

/* Gives each row, now and later, a copy of these floats, which must outlast them. */
bool gw_rows_set_state(gw_rows *rows, gw_supply *supply, const float *first_state, size_t width);

/* For a key that it lacks. Gives the row, whose values and stamp are not set, or GW_NO_ROW. */
uint32_t gw_rows_add(gw_rows *rows, gw_supply *supply, gw_row_key key);
/* The last row takes its number. */
void gw_rows_remove(gw_rows *rows, gw_arena *arena, uint32_t row);

/* The most that its rows take now, and that one with this key would add, but for part-used pages.
 */
size_t gw_rows_bytes(const gw_rows *rows);
size_t gw_rows_cost(const gw_rows *rows, gw_row_key key);

static inline const gw_page *gw_page_of(const gw_rows *rows, uint32_t row)
{
    return &rows->pages.items[row >> rows->page_bits];
}

static inline size_t gw_place_in_page(const gw_rows *rows, uint32_t row)
{
    return row & ((1U << rows->page_bits) - 1);
}

static inline gw_kept_key *gw_key_of_row(const gw_rows *rows, uint32_t row)
{
    return (gw_kept_key *)gw_page_of(rows, row)->bytes + gw_place_in_page(rows, row);
}

static inline uint32_t *gw_stamp_of_row(const gw_rows *rows, uint32_t row)
{
    return (uint32_t *)(gw_page_of(rows, row)->bytes + (sizeof(gw_kept_key) << rows->page_bits)) +
           gw_place_in_page(rows, row);
}

static inline float *gw_values_of_row(const gw_rows *rows, uint32_t row)
{
    return (float *)(gw_page_of(rows, row)->bytes + rows->values_at) +
           gw_place_in_page(rows, row) * rows->width;
}

/* Only if it has any. */
static inline float *gw_state_of_row(const gw_rows *rows, uint32_t row)
{
    return gw_page_of(rows, row)->state + gw_place_in_page(rows, row) * rows->state_width;
}

static inline bool gw_row_has_key(const gw_rows *rows, uint32_t row, gw_row_key key)
{
    const gw_kept_key *kept = gw_key_of_row(rows, row);
    return key.text ? strcmp(kept->text, key.text) == 0 : kept->hash == key.hash;
}

/* GW_NO_ROW if it has none. */
static inline uint32_t gw_rows_find(const gw_rows *rows, gw_row_key key)
{
    if (!rows->count)
        return GW_NO_ROW;
    gw_probe probe = gw_index_probe(&rows->index, (uint32_t)key.hash);
    uint32_t row;
    do
        row = gw_probe_next(&probe);
    while (row != GW_NO_ROW && !gw_row_has_key(rows, row, key));
    return row;
}
