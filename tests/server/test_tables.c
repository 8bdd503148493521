#include "tests/support/parameters.h"

#define TABLE(scope, name, ...) gw_table(scope, name, &GW_TABLE_OPTIONS(__VA_ARGS__))

static gw_value *column(gw_scope *scope, gw_value *numbers)
{
    return gw_unsqueeze(scope, gw_cast(scope, numbers, GW_F32), 1);
}

#define assert_rows(scope, table, keys, ...)                                                       \
    assert_same(scope, peek(scope, table, keys), column(scope, VECTOR(scope, __VA_ARGS__)))

TEST(every_id_has_a_row_of_its_own)
{
    gw_value *table = TABLE(scope, "ids", .width = 1, .optimizer = sgd(scope, 1));
    gw_value *ids =
        gw_cat(scope, 0,
               GW_ARGS(ids_from(scope, -100000, 200000), IDS(scope, INT64_MIN, INT64_MAX),
                       gw_mul(scope, ids_from(scope, 1, 30000), gw_int(scope, INT64_C(1) << 48))));
    gw_value *marks = column(scope, ids_from(scope, 1, gw_size(scope, ids, 0)));
    gw_push(scope, table, gw_keyed(scope, ids, gw_mul(scope, marks, gw_int(scope, -1))));
    assert_int_equal(rows_in(scope, table), 230002);
    assert_same(scope, gw_lookup(scope, table, ids, NULL), marks);
}

TEST(every_string_has_a_row_of_its_own)
{
    gw_value *table =
        TABLE(scope, "strings", .width = 1, .string_keys = true, .optimizer = sgd(scope, 1));
    char longest[GW_MAX_KEY + 2] = "";
    memset(longest, 'x', GW_MAX_KEY);
    gw_value *keys = WORDS(scope, "", "a", "A", "a ", "é\n\"%s", longest, longest + 1, "a");
    gw_push(scope, table, gw_keyed(scope, keys, column(scope, ids_from(scope, 1, 8))));
    assert_rows(scope, table, keys, -1, -10, -3, -4, -5, -6, -7, -10);
    assert_rows(scope, table, LIST(scope, gw_bytes(scope, "a", 1), gw_bytes(scope, "\xff", 1)), -10,
                0);
    longest[GW_MAX_KEY] = 'x';
    assert_fails(GW_ERR_LIMIT, "1024", gw_lookup(trial, table, WORDS(trial, "b", longest), NULL));
    assert_fails(GW_ERR_INVALID, "NUL",
                 gw_lookup(trial, table, LIST(trial, gw_bytes(trial, "a\0b", 3)), NULL));
    assert_int_equal(rows_in(scope, table), 7);
}

TEST(keys_of_any_shape_give_rows_in_that_shape)
{
    gw_value *table = TABLE(scope, "shapes", .width = 3, .mean = 2);
    gw_value *texts = TABLE(scope, "no texts", .width = 3, .string_keys = true);
    assert_same(scope, gw_lookup(scope, table, gw_zeros(scope, GW_I32, GW_SHAPE(2, 4)), NULL),
                gw_full(scope, GW_F32, GW_SHAPE(2, 4, 3), 2));
    assert_same(scope, gw_lookup(scope, table, gw_ones(scope, GW_I64, GW_SCALAR_SHAPE), NULL),
                gw_full(scope, GW_F32, GW_SHAPE(3), 2));
    gw_value *none = gw_zeros(scope, GW_F32, GW_SHAPE(0, 3));
    assert_same(scope, gw_lookup(scope, table, gw_zeros(scope, GW_I64, GW_SHAPE(0)), NULL), none);
    assert_same(scope, gw_lookup(scope, texts, gw_list(scope, GW_NO_ARGS), NULL), none);
}

TEST(a_first_value_depends_on_the_seed_and_the_key_alone)
{
    gw_value *ids = ids_from(scope, 0, 4000);
    gw_value *first = TABLE(scope, "first", .width = 25, .mean = 1, .spread = 0.5, .seed = 7);
    gw_value *rows = peek(scope, first, ids);
    assert_int_equal(rows_in(scope, first), 0);
    assert_same(scope, gw_lookup(scope, first, ids, NULL), rows);
    assert_int_equal(rows_in(scope, first), 4000);

    gw_value *elsewhere = TABLE(scope, "elsewhere", .width = 25, .mean = 1, .spread = 0.5,
                                .seed = 7, .server = "worker1");
    gw_value *order = gw_randperm(scope, gw_generator_create(scope, 1), 4000);
    assert_same(scope, gw_lookup(scope, elsewhere, order, NULL),
                gw_index_select(scope, rows, 0, order));
    gw_value *other =
        peek(scope, TABLE(scope, "other", .width = 25, .mean = 1, .spread = 0.5, .seed = 8), ids);
    assert_true(gw_as_int(scope, gw_sum(scope, gw_eq(scope, rows, other))) < 3);

    gw_value *off = gw_abs(scope, gw_sub(scope, rows, gw_int(scope, 1)));
    assert_near(gw_as_float(scope, gw_mean(scope, rows)), 1, 0.005);
    assert_near(gw_as_float(scope, gw_mean(scope, off)), 0.25, 0.005);
    assert_near(gw_as_float(scope, gw_max(scope, off)), 0.4995, 0.0005);
    gw_value *bell =
        peek(scope, TABLE(scope, "bell", .width = 25, .normal = true, .spread = 2), ids);
    assert_near(gw_as_float(scope, gw_mean(scope, gw_pow(scope, bell, gw_int(scope, 2)))), 4, 0.1);
    assert_near(gw_as_float(scope, gw_mean(scope, gw_pow(scope, bell, gw_int(scope, 4)))), 48, 3);
}

enum { HEIGHT = 50, WIDTH = 19 };

/* Of a table, or of a dense parameter with the same rows. */
static gw_value *rows_for(gw_scope *scope, gw_value *weights, bool is_table, gw_value *ids,
                          const gw_lookup_options *how)
{
    const gw_embedding_options sparse = GW_EMBEDDING_OPTIONS(.sparse_gradient = true);
    if (is_table)
        return gw_wait(scope, gw_lookup_async(scope, weights, ids, how));
    gw_value *all = gw_fetch(scope, weights);
    return how->pooling == GW_EACH
               ? gw_embedding(scope, all, ids, &sparse)
               : gw_embedding_bag(scope, all, ids, how->offsets ? how->offsets : gw_nil(scope),
                                  how->weights ? how->weights : gw_nil(scope), how->pooling,
                                  &sparse);
}

/* Gives the gradient of the bags' weights, and the norm, in one vector. */
static gw_value *train_step(gw_scope *parent, gw_value *weights, bool is_table,
                            gw_optimizer *optimizer, uint64_t seed)
{
    gw_scope *scope = begin_recording(parent);
    gw_value *ids = gw_randint(scope, gw_generator_create(scope, seed), GW_SHAPE(12), 0, HEIGHT);
    gw_value *factors = gw_require_grad(scope, noise(scope, seed, GW_F32, GW_SHAPE(12)));
    const gw_lookup_options bags =
        GW_LOOKUP_OPTIONS(.pooling = GW_SUM, .offsets = IDS(scope, 0, 5, 5, 6), .weights = factors);
    gw_value *rows =
        gw_cat(scope, 0,
               GW_ARGS(rows_for(scope, weights, is_table, ids, &GW_LOOKUP_OPTIONS()),
                       rows_for(scope, weights, is_table, ids, &bags),
                       rows_for(scope, weights, is_table, gw_view(scope, ids, GW_SHAPE(3, 4)),
                                &GW_LOOKUP_OPTIONS(.pooling = GW_MEAN))));
    gw_backward(scope, gw_sum(scope, CALL(scope, "server1", "gw.sin", rows)));
    float norm = (float)gw_clip_gradients(scope, optimizer, 5);
    gw_optimizer_step(scope, optimizer);
    return gw_scope_return(
        scope, parent,
        gw_cat(scope, 0, GW_ARGS(gw_gradient(scope, factors), FLOATS(scope, GW_SHAPE(1), norm))));
}

DRAINING_TEST(a_table_trains_as_a_dense_embedding_does)
{
    const gw_optimizer_options cases[] = {
        GW_SGD(.learning_rate = 0.1, .warmup_steps = 4),
        GW_ADAGRAD(.initial_accumulator = 0.5, .learning_rate_decay = 0.1),
        GW_ROW_ADAGRAD(),
        GW_SPARSE_ADAM(),
        GW_FTRL(.learning_rate = 0.1, .l1 = 0.01),
    };
    gw_value *ids = ids_from(scope, 0, HEIGHT);
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        gw_optimizer *for_table = gw_optimizer_create(scope, &cases[i]);
        gw_optimizer *for_dense = gw_optimizer_create(scope, &cases[i]);
        gw_value *table = TABLE(scope, "t", .width = WIDTH, .spread = 1, .optimizer = for_table);
        gw_value *dense = gw_parameter(
            scope, "d",
            &GW_PARAMETER_OPTIONS(.init = peek(scope, table, ids), .optimizer = for_dense));
        for (uint64_t step = 0; step < 8; step++)
            assert_close(scope, train_step(scope, table, true, for_table, step),
                         train_step(scope, dense, false, for_dense, step), 1e-5);
        assert_close(scope, peek(scope, table, ids), gw_fetch(scope, dense), 1e-5);
        assert_int_equal(steps_of(scope, table), 8);
        gw_delete_parameter(scope, "t");
        gw_delete_parameter(scope, "d");
    }
}

DRAINING_TEST(lookups_on_several_nodes_add_up_to_one_step)
{
    gw_optimizer *optimizer = sgd(scope, 1);
    gw_value *table =
        TABLE(scope, "everywhere", .width = 1, .string_keys = true, .optimizer = optimizer);
    gw_scope *step = begin_recording(scope);
    gw_value *rows[] = {gw_lookup(step, table, WORDS(step, "a", "b", "a"), NULL),
                        CALL(step, "worker1", "look_up", table, WORDS(step, "b", "c")),
                        CALL(step, "server0", "look_up", table, WORDS(step, "a"))};
    gw_backward(step, gw_sum(step, gw_cat(step, 0, (gw_args){3, rows})));
    assert_near(gw_clip_gradients(step, optimizer, 0), sqrt(9 + 4 + 1), 1e-6);
    gw_optimizer_step(step, optimizer);
    assert_ok(gw_scope_end(step));
    assert_rows(scope, table, WORDS(scope, "a", "b", "c"), -3, -2, -1);
    assert_int_equal(steps_of(scope, table), 1);
}

TEST(a_push_pull_gives_each_keys_new_row)
{
    gw_value *table = TABLE(scope, "both", .width = 1, .optimizer = sgd(scope, 1));
    gw_value *gradient =
        gw_keyed(scope, IDS(scope, 9, 4, 9), column(scope, VECTOR(scope, 1, 2, 3)));
    gw_future *first = gw_push_pull_async(scope, table, gradient);
    assert_same(scope, gw_push_pull(scope, table, gradient),
                column(scope, VECTOR(scope, -8, -4, -8)));
    assert_same(scope, gw_wait(scope, first), column(scope, VECTOR(scope, -4, -2, -4)));
}

TEST(a_key_is_admitted_by_its_nth_lookup)
{
    gw_value *table =
        TABLE(scope, "picky", .width = 1, .mean = 5, .admit_after = 3, .optimizer = sgd(scope, 1));
    gw_value *ids = IDS(scope, 1, 1, 1, 1); /* one sighting, since a repeated key travels once */
    for (int sightings = 0; sightings < 3; sightings++) {
        push_rows(scope, table, ids, 1, 1);
        assert_rows(scope, table, IDS(scope, 1), 5);
        assert_int_equal(rows_in(scope, table), 0);
        gw_lookup(scope, table, ids, NULL);
    }
    push_rows(scope, table, ids, 1, 1);
    assert_rows(scope, table, IDS(scope, 1, 2), 1, 5);
    assert_int_equal(rows_in(scope, table), 1);
}

TEST(a_row_that_is_not_used_for_long_enough_starts_again)
{
    gw_optimizer *adagrad = gw_optimizer_create(scope, &GW_ADAGRAD(.learning_rate = 1));
    gw_value *table = TABLE(scope, "aging", .width = 1, .max_age = 3, .optimizer = adagrad);
    push_rows(scope, table, ids_from(scope, 0, 1000), 1, 1);
    for (int age = 0; age < 3; age++) {
        assert_rows(scope, table, IDS(scope, 1, 2), -1, -1);
        gw_lookup(scope, table, IDS(scope, 1), NULL);
        push_rows(scope, table, IDS(scope, 0), 1, 0);
    }
    assert_rows(scope, table, IDS(scope, 0, 1, 2), -1, -1, 0);
    push_rows(scope, table, IDS(scope, 2), 1, 1);
    assert_rows(scope, table, IDS(scope, 2), -1); /* with a new accumulator too */
    assert_int_equal(rows_in(scope, table), 3);
}

TEST(under_a_limit_new_rows_replace_those_not_in_use)
{
    enum { LIMIT = 16 << 20, BATCH = 5000 };
    gw_value *table =
        TABLE(scope, "bounded", .width = 32, .max_bytes = LIMIT, .optimizer = sgd(scope, 1));
    gw_value *hot = ids_from(scope, -500, 500);
    for (int64_t i = 0; i < 60; i++) {
        gw_scope *batch = gw_scope_nest(scope, NULL);
        push_rows(batch, table, hot, 32, 1);
        push_rows(batch, table, ids_from(batch, i * BATCH, BATCH), 32, 1);
        assert_ok(gw_scope_end(batch));
    }
    assert_in_range(bytes_on(scope, table, "server0") + bytes_on(scope, table, "server1"),
                    LIMIT * 0.9, LIMIT);
    assert_same(scope, peek(scope, table, hot), gw_full(scope, GW_F32, GW_SHAPE(500, 32), -60));
    assert_near(gw_as_float(scope, gw_mean(scope, peek(scope, table, ids_from(scope, 0, BATCH)))),
                0, 0.01);
}

TEST(sixteen_bits_round_what_travels_and_not_what_is_kept)
{
    const gw_dtype wires[] = {GW_F16, GW_BF16};
    gw_value *ids = ids_from(scope, 0, 100);
    gw_value *exact = peek(scope, TABLE(scope, "exact", .width = 7, .spread = 1), ids);
    for (size_t i = 0; i < GW_COUNT_OF(wires); i++) {
        gw_value *table = TABLE(scope, "short", .width = 7, .spread = 1, .wire = wires[i]);
        assert_same(scope, gw_lookup(scope, table, ids, NULL),
                    gw_cast(scope, gw_cast(scope, exact, wires[i]), GW_F32));
        gw_delete_parameter(scope, "short");

        table = TABLE(scope, "short", .width = 1, .mean = 4096, .wire = wires[i],
                      .optimizer = sgd(scope, 1));
        for (int k = 0; k < 64; k++) /* each too small for 16 bits to add, and rounded to 1 */
            push_rows(scope, table, IDS(scope, 1), 1, -1.0004);
        assert_rows(scope, table, IDS(scope, 1), 4160);
        if (wires[i] == GW_F16)
            assert_fails(GW_ERR_INVALID, "too large for f16", push_rows(trial, table, ids, 1, 1e5));
        gw_delete_parameter(scope, "short");
    }
}

TEST(a_frozen_table_can_be_given_an_optimizer)
{
    gw_value *table = TABLE(scope, "frozen", .width = 1);
    gw_value *ids = ids_from(scope, 0, 100000);
    gw_lookup(scope, table, ids, NULL);
    assert_fails(GW_ERR_INVALID, "without an optimizer", push_rows(trial, table, ids, 1, 1));
    gw_optimizer *adagrad =
        gw_optimizer_create(scope, &GW_ADAGRAD(.learning_rate = 5, .initial_accumulator = 9));
    gw_optimizer_add(scope, adagrad, table);
    push_rows(scope, table, ids_from(scope, 1, 100000), 1, 4);
    assert_rows(scope, table, IDS(scope, 0, 1, 99999, 100000), 0, -4, -4, -4);
    assert_fails(GW_ERR_INVALID, "would change every row",
                 gw_optimizer_set(trial, adagrad, "weight_decay", 0.1));
}

TEST(a_mistake_is_an_error_that_changes_nothing)
{
    const gw_status invalid = GW_ERR_INVALID;
    gw_value *table = TABLE(scope, "guarded", .width = 2, .optimizer = sgd(scope, 1));
    gw_value *dense = gw_parameter(scope, "dense", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 1)));
    const struct {
        const char *name;
        gw_table_options options;
        const char *words;
    } openings[] = {
        {"guarded", GW_TABLE_OPTIONS(.width = 3), "exists with width 2, not 3"},
        {"guarded", GW_TABLE_OPTIONS(.width = 2, .seed = 4), "exists with seed 0, not 4"},
        {"guarded", GW_TABLE_OPTIONS(.string_keys = true), "exists with string_keys 0, not 1"},
        {"guarded", GW_TABLE_OPTIONS(.consistency = GW_SYNCHRONOUS), "exists with consistency"},
        {"guarded", GW_TABLE_OPTIONS(.optimizer = sgd(scope, 2)), "learning_rate is 1, not 2"},
        {"guarded", GW_TABLE_OPTIONS(.server = "server0"), "and others, not on server0"},
        {"dense", GW_TABLE_OPTIONS(.width = 2), "exists as a dense one"},
        {"new", GW_TABLE_OPTIONS(.width = -1), "width must be from 1"},
        {"new", GW_TABLE_OPTIONS(.width = 1, .spread = NAN), "spread must be"},
        {"new", GW_TABLE_OPTIONS(.width = 1, .max_bytes = 5), "at least 1 MiB"},
        {"new", GW_TABLE_OPTIONS(.width = 1, .wire = GW_I32), "wire must be f32, f16 or bf16"},
        {"new", GW_TABLE_OPTIONS(.width = 1, .staleness = 1), "needs GW_BOUNDED_STALENESS"},
        {"new", GW_TABLE_OPTIONS(.width = 1, .optimizer = gw_optimizer_create(scope, &GW_ADAM())),
         "would change every row"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(openings); i++)
        assert_fails(invalid, openings[i].words,
                     gw_table(trial, openings[i].name, &openings[i].options));
    assert_fails(GW_ERR_LIMIT, "65536", TABLE(trial, "new", .width = GW_MAX_TABLE_WIDTH + 1));
    assert_fails(GW_ERR_NOT_FOUND, "'new': it does not exist", gw_table(trial, "new", NULL));
    assert_fails(invalid, "exists as a table", gw_parameter(trial, "guarded", NULL));

    gw_value *ids = ids_from(scope, 0, 100);
    gw_value *one_bad = gw_ones(scope, GW_F32, GW_SHAPE(100, 2));
    gw_assign(scope, gw_select(scope, one_bad, 0, 50), gw_float(scope, INFINITY));
    assert_fails(invalid, "of which none was applied: its gradient has a NaN or an infinity",
                 gw_push(trial, table, gw_keyed(trial, ids, one_bad)));
    assert_fails(invalid, "an infinity", push_rows(trial, table, IDS(trial, 1, 1), 2, 3e38));
    assert_fails(invalid, "rows are f32[2], but its gradient is f32[100, 3]",
                 push_rows(trial, table, ids, 3, 1));
    assert_fails(invalid, "see gw_keyed", gw_push(trial, table, one_bad));
    assert_fails(invalid, "ids, not strings", push_rows(trial, table, WORDS(trial, "a"), 2, 1));
    assert_fails(invalid, "ids, not strings", gw_lookup(trial, table, WORDS(trial, "a"), NULL));
    assert_fails(invalid, "keys", gw_lookup(trial, table, one_bad, NULL));
    assert_fails(invalid, "no table", gw_lookup(trial, dense, ids, NULL));
    assert_fails(invalid, "see gw_lookup", gw_fetch(trial, table));
    assert_fails(invalid, "need a .pooling",
                 gw_lookup(trial, table, ids, &GW_LOOKUP_OPTIONS(.offsets = IDS(trial, 0))));
    assert_fails(invalid, "pooling",
                 gw_lookup(trial, table, ids,
                           &GW_LOOKUP_OPTIONS(.pooling = GW_SUM, .offsets = IDS(trial, 0, 101))));
    assert_int_equal(rows_in(scope, table), 0);
    assert_int_equal(steps_of(scope, table), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_id_has_a_row_of_its_own),
        cmocka_unit_test(every_string_has_a_row_of_its_own),
        cmocka_unit_test(keys_of_any_shape_give_rows_in_that_shape),
        cmocka_unit_test(a_first_value_depends_on_the_seed_and_the_key_alone),
        cmocka_unit_test(a_table_trains_as_a_dense_embedding_does),
        cmocka_unit_test(lookups_on_several_nodes_add_up_to_one_step),
        cmocka_unit_test(a_push_pull_gives_each_keys_new_row),
        cmocka_unit_test(a_key_is_admitted_by_its_nth_lookup),
        cmocka_unit_test(a_row_that_is_not_used_for_long_enough_starts_again),
        cmocka_unit_test(under_a_limit_new_rows_replace_those_not_in_use),
        cmocka_unit_test(sixteen_bits_round_what_travels_and_not_what_is_kept),
        cmocka_unit_test(a_frozen_table_can_be_given_an_optimizer),
        cmocka_unit_test(a_mistake_is_an_error_that_changes_nothing),
    };
    return run_on_cluster(tests);
}
