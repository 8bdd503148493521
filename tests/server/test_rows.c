/* A shard's storage against a plain array, and how keys spread over shards. */
#include "server/table/rows.h"
#include "tests/support/check.h"
#include "train/parts.h"

enum { KEYS = 6000, WIDTH = 3 };

typedef struct subject {
    gw_rows rows;
    gw_supply supply;
    bool shares_tags;
    bool has[KEYS];
    char text[16];
} subject;

static gw_row_key key_for(subject *self, uint32_t number)
{
    snprintf(self->text, sizeof self->text, "%u", number);
    if (self->rows.has_texts)
        return (gw_row_key){gw_hash_text(self->text), self->text};
    uint32_t tag = (uint32_t)gw_scramble(self->shares_tags ? number / 20 : number);
    return (gw_row_key){(uint64_t)number << 32 | tag, NULL};
}

static void toggle(subject *self, uint32_t number, bool is_wanted)
{
    gw_rows *rows = &self->rows;
    uint32_t row = gw_rows_find(rows, key_for(self, number));
    assert_int_equal(row != GW_NO_ROW, self->has[number]);
    if (row == GW_NO_ROW && is_wanted) {
        row = gw_rows_add(rows, &self->supply, key_for(self, number));
        assert_true(row != GW_NO_ROW && gw_state_of_row(rows, row)[1] == 2);
        gw_values_of_row(rows, row)[WIDTH - 1] = gw_state_of_row(rows, row)[1] = (float)number;
        *gw_stamp_of_row(rows, row) = number;
    } else if (row != GW_NO_ROW) {
        assert_int_equal(gw_values_of_row(rows, row)[WIDTH - 1], number);
        assert_int_equal(gw_state_of_row(rows, row)[1], number);
        assert_int_equal(*gw_stamp_of_row(rows, row), number);
        if (!is_wanted)
            gw_rows_remove(rows, self->supply.arena, row);
    }
    self->has[number] = is_wanted;
}

static void rows_come_and_go_as_in_a_plain_array(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 6; seed++) {
        gw_quota quota = {.limit = SIZE_MAX};
        gw_arena arena = {.quota = &quota};
        subject self = {gw_rows_begin(WIDTH, seed % 3 == 0, true),
                        {.arena = &arena},
                        .shares_tags = seed % 3 == 1};
        static const float first_state[] = {1, 2};
        assert_true(gw_rows_set_state(&self.rows, &self.supply, first_state, 2));
        for (uint64_t i = 0; i < 60000; i++) { /* it fills, empties and fills again */
            uint64_t roll = gw_scramble(seed << 32 | i);
            toggle(&self, (uint32_t)roll % KEYS, (roll >> 32) % 10 < (i / 20000 == 1 ? 1 : 9));
        }
        for (uint32_t number = 0; number < KEYS; number++)
            toggle(&self, number, false);
        assert_int_equal(gw_rows_bytes(&self.rows), 0);
        gw_rows_clear(&self.rows);
        gw_arena_clear(&arena);
        assert_int_equal(quota.used, 0);
    }
}

enum { BINS = 64, IDS = 1 << 16 };

/* For 63 degrees of freedom, chance passes 140 once in ten million times. */
static void assert_even(const double *counts)
{
    double expected = (double)IDS / BINS;
    double chi_squared = 0;
    for (size_t i = 0; i < BINS; i++)
        chi_squared += pow(counts[i] - expected, 2) / expected;
    assert_true(chi_squared < 140);
}

static void consecutive_ids_and_those_that_differ_in_high_bits_spread_evenly(void **state)
{
    (void)state;
    for (int shift = 0; shift <= 48; shift++) {
        double shards[BINS] = {0}, segments[BINS] = {0}, slots[BINS] = {0};
        for (uint64_t i = 0; i < IDS; i++) {
            uint64_t hash =
                gw_keys_hash(&(gw_keys){1, .ids = &(int64_t){(int64_t)(i << shift)}}, 0);
            shards[gw_shard_of(&(gw_terms){.shards = BINS}, hash)]++;
            segments[(uint32_t)hash >> 26]++;
            slots[hash % BINS]++;
        }
        assert_even(shards);
        assert_even(segments);
        assert_even(slots);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_come_and_go_as_in_a_plain_array),
        cmocka_unit_test(consecutive_ids_and_those_that_differ_in_high_bits_spread_evenly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
