/* Dense parameters that are split over the servers. */
#include "tests/support/parameters.h"

#define LARGE GW_SHAPE(3001, 300) /* four blocks, the last a short one */

static gw_value *split(gw_scope *scope, const char *name, gw_value *init, gw_optimizer *optimizer)
{
    return gw_parameter(scope, name, &GW_PARAMETER_OPTIONS(.init = init, .optimizer = optimizer));
}

static gw_value *whole(gw_scope *scope, const char *name, gw_value *init, gw_optimizer *optimizer)
{
    return gw_parameter(
        scope, name,
        &GW_PARAMETER_OPTIONS(.init = init, .optimizer = optimizer, .server = "server1"));
}

static gw_value *all(gw_scope *scope, double number)
{
    return gw_full(scope, GW_F32, LARGE, number);
}

TEST(a_large_parameter_is_shared_out_and_a_small_one_is_not)
{
    gw_value *init = noise(scope, 1, GW_F32, GW_SHAPE(4096, 512));
    gw_value *large = split(scope, "large", init, NULL);
    assert_int_equal(bytes_on(scope, large, "server0"), 4 << 20);
    assert_int_equal(bytes_on(scope, large, "server1"), 4 << 20);
    assert_same(scope, gw_fetch(scope, large), init);
    assert_same(scope, CALL(scope, "worker1", "fetch", large), init);

    gw_shape shapes[] = {GW_SCALAR_SHAPE, GW_SHAPE(0, 5), GW_SHAPE(5, 0), GW_SHAPE(1000)};
    for (size_t i = 0; i < GW_COUNT_OF(shapes); i++) {
        gw_value *ones = gw_ones(scope, GW_F64, shapes[i]);
        gw_value *small = split(scope, "small", ones, sgd(scope, 1));
        gw_value *bytes = gw_get(scope, gw_parameter_info(scope, small), "bytes");
        assert_int_equal(gw_items(scope, bytes).count, 2);
        assert_same(scope, gw_push_pull(scope, small, ones), gw_zeros(scope, GW_F64, shapes[i]));
        gw_delete_parameter(scope, "small");
    }
}

TEST(splitting_changes_no_bit_with_any_optimizer_or_gradient)
{
    const gw_optimizer_options cases[] = {
        GW_SGD(.momentum = 0.9, .dampening = 0.5),
        GW_ADAM(.amsgrad = true, .warmup_steps = 3),
        GW_RMSPROP(.centered = true),
        GW_ADAGRAD(.learning_rate_decay = 0.5),
        GW_ROW_ADAGRAD(),
        GW_FTRL(.l1 = 0.1),
    };
    gw_value *init = noise(scope, 1, GW_F32, LARGE);
    /* The sparse ones leave blocks out, which must count the step all the same. */
    gw_value *gradients[] = {
        gw_sparse(scope, 3001, IDS(scope, 3000, 0, 3000),
                  noise(scope, 2, GW_F32, GW_SHAPE(3, 300))),
        gw_t(scope, noise(scope, 3, GW_F32, GW_SHAPE(300, 3001))),
        gw_sparse(scope, 3001, IDS(scope, 872, 873), noise(scope, 4, GW_F32, GW_SHAPE(2, 300))),
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        gw_value *many = split(scope, "many", init, gw_optimizer_create(scope, &cases[i]));
        gw_value *one = whole(scope, "one", init, gw_optimizer_create(scope, &cases[i]));
        for (size_t k = 0; k < GW_COUNT_OF(gradients); k++) {
            gw_push(scope, one, gradients[k]);
            assert_same(scope, gw_push_pull(scope, many, gradients[k]), gw_fetch(scope, one));
        }
        assert_int_equal(steps_of(scope, many), GW_COUNT_OF(gradients));
        gw_delete_parameter(scope, "many");
        gw_delete_parameter(scope, "one");
    }
}

TEST(a_row_too_large_for_a_block_is_cut_and_what_needs_it_whole_is_refused)
{
    gw_value *init = noise(scope, 1, GW_F32, GW_SHAPE(2, (1 << 20) + 1));
    assert_fails(GW_ERR_LIMIT, "needs rows of at most 4 MiB",
                 split(trial, "wide", init, gw_optimizer_create(trial, &GW_ROW_ADAGRAD())));
    gw_value *wide = split(scope, "wide", init, sgd(scope, 1));
    assert_fails(GW_ERR_LIMIT, "needs rows of at most 4 MiB",
                 gw_push(trial, wide, gw_sparse(trial, 2, IDS(trial, 0, 1), init)));
    assert_same(scope, gw_push_pull(scope, wide, gw_mul(scope, init, gw_int(scope, -1))),
                gw_add(scope, init, init));
}

DRAINING_TEST(a_pulled_parameter_has_a_gradient_and_is_stepped)
{
    gw_optimizer *optimizer = sgd(scope, 0.5);
    gw_value *w = split(scope, "stepped", all(scope, 3), optimizer);
    gw_scope *step = begin_recording(scope);
    gw_value *there = CALL(step, "server0", "gw.mul", w, w);
    gw_backward(step, gw_sum(step, gw_add(step, there, gw_fetch(step, w))));
    gw_optimizer_step(step, optimizer);
    assert_ok(gw_scope_end(step));
    assert_same(scope, gw_fetch(scope, w), all(scope, -0.5));
}

DRAINING_TEST(pushes_and_pulls_that_are_not_waited_for_keep_their_order)
{
    gw_optimizer *optimizer = sgd(scope, 1);
    gw_value *w = split(scope, "ordered", all(scope, 0), optimizer);
    gw_value *gradient = all(scope, -1);
    gw_future *pulls[6];
    for (size_t i = 0; i < GW_COUNT_OF(pulls); i += 2) {
        gw_push_async(scope, w, gradient);
        pulls[i] = gw_fetch_async(scope, w);
        pulls[i + 1] = gw_push_pull_async(scope, w, gradient);
    }
    gw_push_async(scope, w, gradient);
    gw_mul_in_place(scope, gradient, gw_int(scope, 100)); /* too late for those */
    assert_int_equal(steps_of(scope, w), 7);
    gw_push_async(scope, w, gradient);
    gw_optimizer_set(scope, optimizer, "learning_rate", 2);
    assert_same(scope, gw_push_pull(scope, w, gradient), all(scope, 307));
    for (size_t i = 0; i < GW_COUNT_OF(pulls); i++)
        assert_same(scope, gw_wait(scope, pulls[i]), all(scope, (double)i + 1));
}

TEST(no_block_loses_or_repeats_an_update_when_many_push)
{
    gw_value *w = split(scope, "contended", all(scope, 0), sgd(scope, 1));
    const char *trainers[] = {"worker0", "worker1", "server0", "server1"};
    gw_future *futures[GW_COUNT_OF(trainers)];
    for (size_t i = 0; i < GW_COUNT_OF(futures); i++)
        futures[i] = gw_call_async(
            scope, trainers[i], "descend",
            GW_ARGS(gw_string(scope, "contended"), gw_int(scope, 1), gw_int(scope, 5)));
    gw_wait_all(scope, (gw_futures){GW_COUNT_OF(futures), futures});
    assert_same(scope, gw_fetch(scope, w), all(scope, -20));
}

TEST(a_gradient_that_is_bad_only_in_its_last_block_changes_none)
{
    gw_value *w = split(scope, "guarded", all(scope, 1), sgd(scope, 1));
    gw_value *bad = all(scope, 1);
    gw_assign(scope, gw_select(scope, gw_select(scope, bad, 0, -1), 0, -1), gw_float(scope, NAN));
    gw_value *row = gw_ones(scope, GW_F32, GW_SHAPE(1, 300));
    const struct {
        gw_value *gradient;
        const char *words;
    } cases[] = {
        {bad, "of which none was applied: its gradient has a NaN"},
        {gw_t(scope, all(scope, 1)), "it is f32[3001, 300], but its gradient is f32[300, 3001]"},
        {gw_sparse(scope, 3001, IDS(scope, 3001), row), "3001"},
        {gw_keyed(scope, IDS(scope, 1), row), "but its gradient is"},
        {gw_string(scope, "up"), "expected a tensor"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        gw_value *gradient = cases[i].gradient;
        assert_fails(GW_ERR_INVALID, cases[i].words, gw_push(trial, w, gradient));
        assert_fails(GW_ERR_INVALID, cases[i].words, gw_push_pull(trial, w, gradient));
        assert_fails(GW_ERR_INVALID, "", gw_wait(trial, gw_push_async(trial, w, gradient)));
    }
    assert_int_equal(steps_of(scope, w), 0);
    assert_same(scope, gw_fetch(scope, w), all(scope, 1));
}

static gw_value *create_with(gw_scope *scope, gw_future *unused, void *number)
{
    (void)unused;
    return gw_fetch(scope, split(scope, "raced", all(scope, *(double *)number), NULL));
}

DRAINING_TEST(of_creators_that_race_one_gives_all_the_weights)
{
    double numbers[] = {1, 2, 3, 4};
    gw_future *start = gw_promise(scope);
    gw_future *creators[GW_COUNT_OF(numbers)];
    for (size_t i = 0; i < GW_COUNT_OF(numbers); i++)
        creators[i] = gw_then(scope, start, create_with, &numbers[i]);
    assert_ok(gw_complete(start, gw_nil(scope)));
    double winner = gw_as_float(scope, gw_max(scope, gw_wait(scope, creators[0])));
    for (size_t i = 0; i < GW_COUNT_OF(numbers); i++)
        assert_same(scope, gw_wait(scope, creators[i]), all(scope, winner));
}

static int64_t stored_bytes(gw_scope *scope)
{
    return counter(scope, "server0", "parameter_bytes") +
           counter(scope, "server1", "parameter_bytes");
}

TEST(deleting_frees_everything_and_old_handles_never_see_the_next_of_that_name)
{
    gw_args names = gw_items(scope, gw_list_parameters(scope));
    for (size_t i = 0; i < names.count; i += 2)
        gw_delete_parameter(scope, gw_as_string(scope, names.items[i]));
    assert_int_equal(stored_bytes(scope), 0);

    gw_value *old = split(scope, "b", all(scope, 1), gw_optimizer_create(scope, &GW_ADAM()));
    assert_int_equal(stored_bytes(scope), 3 * 3001 * 300 * sizeof(float));
    gw_table(scope, "a", &GW_TABLE_OPTIONS(.width = 3));
    gw_value *listed = gw_list_parameters(scope);
    assert_int_equal(gw_items(scope, listed).count, 4);
    assert_string_equal(gw_as_string(scope, gw_items(scope, listed).items[0]), "a");
    assert_same(scope, CALL(scope, "worker1", "fetch", gw_get(scope, listed, "b")), all(scope, 1));

    gw_delete_parameter(scope, "b");
    gw_value *next = split(scope, "b", VECTOR(scope, 2), NULL);
    assert_fails(GW_ERR_NOT_FOUND, "'b' has been deleted", gw_fetch(trial, old));
    assert_fails(GW_ERR_NOT_FOUND, "'b' has been deleted", CALL(trial, "worker1", "fetch", old));
    assert_same(scope, CALL(scope, "worker1", "fetch", next), VECTOR(scope, 2));
    assert_fails(GW_ERR_NOT_FOUND, "deleting 'c': it does not exist",
                 gw_delete_parameter(trial, "c"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_parameter_is_shared_out_and_a_small_one_is_not),
        cmocka_unit_test(splitting_changes_no_bit_with_any_optimizer_or_gradient),
        cmocka_unit_test(a_row_too_large_for_a_block_is_cut_and_what_needs_it_whole_is_refused),
        cmocka_unit_test(a_pulled_parameter_has_a_gradient_and_is_stepped),
        cmocka_unit_test(pushes_and_pulls_that_are_not_waited_for_keep_their_order),
        cmocka_unit_test(no_block_loses_or_repeats_an_update_when_many_push),
        cmocka_unit_test(a_gradient_that_is_bad_only_in_its_last_block_changes_none),
        cmocka_unit_test(of_creators_that_race_one_gives_all_the_weights),
        cmocka_unit_test(deleting_frees_everything_and_old_handles_never_see_the_next_of_that_name),
    };
    return run_on_cluster(tests);
}
