#include "server/table/rows.h"

enum {
    PAGE_BYTES = 16 << 10, /* of values; each shard has one that is partly empty */
    MOST_PAGE_BITS = 10,
    LINE = 64,
    BYTES_BESIDE_A_ROW = 32,
    BYTES_BESIDE_A_TEXT = 24, /* malloc's */
};

gw_rows gw_rows_begin(size_t width, bool has_texts, bool has_stamps)
{
    gw_rows rows = {.width = width, .has_texts = has_texts, .has_stamps = has_stamps};
    while (rows.page_bits < MOST_PAGE_BITS &&
           width * sizeof(float) << (rows.page_bits + 1) <= PAGE_BYTES)
        rows.page_bits++;
    size_t front = (sizeof(gw_kept_key) + has_stamps * sizeof(uint32_t)) << rows.page_bits;
    rows.values_at = (front + LINE - 1) / LINE * LINE;
    return rows;
}

void gw_rows_clear(gw_rows *rows)
{
    for (uint32_t row = 0; rows->has_texts && row < rows->count; row++)
        free(gw_key_of_row(rows, row)->text);
    GW_CLEAR(rows->pages);
    gw_index_clear(&rows->index);
}

static size_t page_size(const gw_rows *rows, size_t width)
{
    return width * sizeof(float) << rows->page_bits;
}

static void reset_state(const gw_rows *rows, uint32_t row)
{
    if (rows->state_width)
        memcpy(gw_state_of_row(rows, row), rows->first_state, rows->state_width * sizeof(float));
}

bool gw_rows_set_state(gw_rows *rows, gw_supply *supply, const float *first_state, size_t width)
{
    rows->state_width = 0;
    for (size_t i = 0; width && i < rows->pages.count; i++) {
        if (!(rows->pages.items[i].state = gw_supply_take(supply, page_size(rows, width))))
            return false;
    }
    rows->state_width = width;
    rows->first_state = first_state;
    for (uint32_t row = 0; row < rows->count; row++)
        reset_state(rows, row);
    return true;
}

static bool add_page(gw_rows *rows, gw_supply *supply)
{
    size_t state_at = rows->values_at + page_size(rows, rows->width);
    char *bytes = GW_RESERVE(rows->pages, 1)
                      ? gw_supply_take(supply, state_at + page_size(rows, rows->state_width))
                      : gw_supply_no_memory(supply);
    if (bytes)
        rows->pages.items[rows->pages.count++] =
            (gw_page){bytes, rows->state_width ? (float *)(bytes + state_at) : NULL};
    return bytes != NULL;
}

static size_t text_cost(const char *text)
{
    return text ? strlen(text) + BYTES_BESIDE_A_TEXT : 0;
}

static char *keep_text(gw_rows *rows, gw_supply *supply, const char *text)
{
    char *copy = strdup(text);
    if (!copy)
        return gw_supply_no_memory(supply);
    if (!gw_supply_charge(supply, text_cost(text))) {
        free(copy);
        return NULL;
    }
    rows->text_bytes += text_cost(text);
    return copy;
}

static void drop_text(gw_rows *rows, gw_arena *arena, char *text)
{
    rows->text_bytes -= text_cost(text);
    gw_arena_refund(arena, text_cost(text));
    free(text);
}

uint32_t gw_rows_add(gw_rows *rows, gw_supply *supply, gw_row_key key)
{
    uint32_t row = rows->count;
    char *text = NULL;
    if ((row >> rows->page_bits == rows->pages.count && !add_page(rows, supply)) ||
        (key.text && !(text = keep_text(rows, supply, key.text))))
        return GW_NO_ROW;
    if (!gw_index_add(&rows->index, supply, (uint32_t)key.hash, row)) {
        drop_text(rows, supply->arena, text);
        return GW_NO_ROW;
    }
    *gw_key_of_row(rows, row) =
        text ? (gw_kept_key){.text = text} : (gw_kept_key){.hash = key.hash};
    reset_state(rows, row);
    return rows->count++;
}

static uint32_t tag_of(const gw_rows *rows, uint32_t row)
{
    const gw_kept_key *key = gw_key_of_row(rows, row);
    return (uint32_t)(rows->has_texts ? gw_hash_text(key->text) : key->hash);
}

void gw_rows_remove(gw_rows *rows, gw_arena *arena, uint32_t row)
{
    gw_index_remove(&rows->index, tag_of(rows, row), row);
    if (rows->has_texts)
        drop_text(rows, arena, gw_key_of_row(rows, row)->text);
    uint32_t last = --rows->count;
    if (row == last)
        return;
    gw_index_renumber(&rows->index, tag_of(rows, last), last, row);
    *gw_key_of_row(rows, row) = *gw_key_of_row(rows, last);
    memcpy(gw_values_of_row(rows, row), gw_values_of_row(rows, last), rows->width * sizeof(float));
    if (rows->has_stamps)
        *gw_stamp_of_row(rows, row) = *gw_stamp_of_row(rows, last);
    if (rows->state_width)
        memcpy(gw_state_of_row(rows, row), gw_state_of_row(rows, last),
               rows->state_width * sizeof(float));
}

size_t gw_rows_cost(const gw_rows *rows, gw_row_key key)
{
    return (rows->width + rows->state_width) * sizeof(float) + BYTES_BESIDE_A_ROW +
           text_cost(key.text);
}

size_t gw_rows_bytes(const gw_rows *rows)
{
    return rows->count * gw_rows_cost(rows, (gw_row_key){0}) + rows->text_bytes;
}
