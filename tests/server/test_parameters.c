#include "tests/support/parameters.h"

static gw_value *create(gw_scope *scope, const char *name, gw_value *init, gw_optimizer *optimizer)
{
    return gw_parameter(
        scope, name,
        &GW_PARAMETER_OPTIONS(.init = init, .optimizer = optimizer, .server = "server0"));
}

TEST(the_rate_warms_up_and_then_falls_to_zero)
{
    gw_optimizer *scheduled =
        gw_optimizer_create(scope, &GW_SGD(.learning_rate = 8, .warmup_steps = 2, .total_steps = 6,
                                           .schedule = GW_SCHEDULE_LINEAR));
    gw_value *w = create(scope, "scheduled", DOUBLES(scope, GW_SHAPE(1), 0), scheduled);
    const double rates[] = {4, 8, 8, 6, 4, 2, 0, 0};
    double expected = 0;
    for (size_t i = 0; i < GW_COUNT_OF(rates); i++) {
        gw_push(scope, w, DOUBLES(scope, GW_SHAPE(1), -1));
        assert_near(gw_as_float(scope, gw_fetch(scope, w)), expected += rates[i], 0);
    }
}

TEST(a_setting_takes_effect_or_is_an_error)
{
    const struct {
        gw_optimizer_options options;
        const char *words;
    } cases[] = {
        {GW_ADAM(.momentum = 0.9), "momentum is not a setting of Adam"},
        {GW_SGD(.beta1 = 0.9), "beta1 is not a setting of SGD"},
        {GW_ADAM(.beta2 = 1), "beta2 must be"},
        {GW_ADAM(.epsilon = 0), "epsilon must be"},
        {GW_SGD(.learning_rate = NAN), "learning_rate must be"},
        {GW_SGD(.algorithm = 77), "algorithm must be"},
        {GW_SGD(.nesterov = true), "nesterov needs momentum"},
        {GW_SPARSE_ADAM(.weight_decay = 1), "weight_decay is not a setting of SparseAdam"},
        {GW_SPARSE_ADAM(.amsgrad = true), "amsgrad is not a setting of SparseAdam"},
        {GW_ADAGRAD(.l1 = 1), "l1 is not a setting of Adagrad"},
        {GW_RMSPROP(.nesterov = true), "nesterov is not a setting of RMSprop"},
        {GW_FTRL(.learning_rate_power = 1), "must be at most 0"},
        {GW_SGD(.final_learning_rate = 1), "final_learning_rate needs a schedule"},
        {GW_SGD(.total_steps = 5), "needs a schedule"},
        {GW_SGD(.schedule = GW_SCHEDULE_LINEAR), "needs total_steps"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++)
        assert_fails(GW_ERR_INVALID, cases[i].words, gw_optimizer_create(trial, &cases[i].options));
}

TEST(attaching_keeps_the_weights_and_any_mismatch_changes_nothing)
{
    gw_value *first = FLOATS(scope, GW_SHAPE(2), 1, 2);
    gw_value *w = create(scope, "a/\"b\" é", first, sgd(scope, 1));
    const char *name = "a/\"b\" é";
    const gw_status invalid = GW_ERR_INVALID;
    assert_string_equal(
        gw_owner(scope, create(scope, name, FLOATS(scope, GW_SHAPE(2), 8, 9), NULL)), "server0");
    assert_fails(invalid, "exists as f32[2], not f32[1]",
                 create(trial, name, FLOATS(trial, GW_SHAPE(1), 1), NULL));
    assert_fails(invalid, "learning_rate is 1, not 2", create(trial, name, first, sgd(trial, 2)));
    assert_fails(invalid, "exists on server0, not on server1",
                 gw_parameter(trial, name, &GW_PARAMETER_OPTIONS(.server = "server1")));
    assert_fails(invalid, "': it is f32[2], but its gradient is f64[2]",
                 gw_push(trial, w, gw_cast(trial, first, GW_F64)));
    assert_fails(invalid, "NaN", gw_push(trial, w, FLOATS(trial, GW_SHAPE(2), 1, NAN)));
    assert_same(scope, gw_fetch(scope, gw_parameter(scope, name, NULL)), first);

    assert_fails(GW_ERR_NOT_FOUND, "'absent': it does not exist",
                 gw_parameter(trial, "absent", NULL));
    assert_fails(invalid, "control character", create(trial, "a\nb", first, NULL));
    assert_fails(invalid, "finite f32 or f64",
                 create(trial, "bad", FLOATS(trial, GW_SHAPE(1), INFINITY), NULL));
    assert_fails(invalid, "without an optimizer",
                 gw_push(trial, create(trial, "frozen", first, NULL), first));
    assert_fails(
        GW_ERR_NOT_FOUND, "no node named 'server9'",
        gw_parameter(trial, "x", &GW_PARAMETER_OPTIONS(.init = first, .server = "server9")));
    assert_fails(invalid, "expected a parameter", gw_push(trial, first, first));
}

TEST(a_gradient_is_that_of_the_weights_that_the_forward_pass_saw)
{
    gw_value *before = noise(scope, 1, GW_F32, GW_SHAPE(100, 100));
    gw_value *w = create(scope, "seen", before, sgd(scope, 1));
    gw_scope *step = begin_recording(scope);
    gw_value *x = gw_require_grad(step, noise(step, 2, GW_F32, GW_SHAPE(100, 100)));
    gw_value *loss = gw_sum(step, CALL(step, "server0", "gw.mul", x, w));
    CALL(scope, "worker1", "descend", gw_string(scope, "seen"), gw_int(scope, 1), gw_int(scope, 3));
    gw_backward(step, loss);
    assert_same(step, gw_gradient(step, x), before);
    assert_same(step, gw_gradient(step, w), x);
    assert_ok(gw_scope_end(step));
    assert_close(scope, gw_fetch(scope, w), gw_sub(scope, before, gw_int(scope, 3)), 1e-6);
}

TEST(no_update_is_lost_or_repeated_when_many_train_at_once)
{
    gw_value *w =
        create(scope, "contended", gw_zeros(scope, GW_F32, GW_SHAPE(5000)), sgd(scope, 1));
    const char *trainers[] = {"worker0", "worker1", "server0", "server1"};
    gw_future *futures[8];
    for (size_t i = 0; i < GW_COUNT_OF(futures); i++)
        futures[i] = gw_call_async(
            scope, trainers[i % 4], "descend",
            GW_ARGS(gw_string(scope, "contended"), gw_int(scope, 1), gw_int(scope, 100)));
    while (!gw_future_done(futures[0])) { /* and no pull sees half an update */
        gw_value *pulled = gw_fetch(scope, w);
        assert_same(scope, gw_slice(scope, pulled, 0, 0, 1), gw_slice(scope, pulled, 0, -1, 5000));
    }
    for (size_t i = 0; i < GW_COUNT_OF(futures); i++)
        gw_wait(scope, futures[i]);
    assert_near(gw_as_float(scope, gw_mean(scope, gw_fetch(scope, w))), -800, 0);
}

TEST(a_step_sums_the_uses_on_all_nodes_and_skips_what_has_no_gradient)
{
    gw_value *start = DOUBLES(scope, GW_SHAPE(2), 1, -2);
    gw_optimizer *adam =
        gw_optimizer_create(scope, &GW_ADAM(.learning_rate = 0.1, .weight_decay = 0.5));
    gw_optimizer *other =
        gw_optimizer_create(scope, &GW_ADAM(.learning_rate = 0.1, .weight_decay = 0.5));
    gw_value *shared = create(scope, "shared", start, adam);
    gw_value *away = create(scope, "away", start, adam);
    gw_value *unused = create(scope, "unused", start, adam);
    gw_value *by_hand[] = {create(scope, "shared twin", start, other),
                           create(scope, "away twin", start, other)};
    for (int i = 0; i < 3; i++) {
        gw_scope *step = begin_recording(scope);
        gw_value *sum = gw_add(step, CALL(step, "server0", "gw.mul", shared, shared),
                               CALL(step, "server1", "gw.add", shared, away));
        gw_backward(step, gw_sum(step, gw_add(step, sum, gw_fetch(step, shared))));
        gw_optimizer_step(step, adam);
        gw_optimizer_step(step, adam); /* the gradients are used up */
        assert_ok(gw_scope_end(step));
        gw_value *twice = gw_mul(scope, gw_fetch(scope, by_hand[0]), gw_int(scope, 2));
        gw_push(scope, by_hand[0], gw_add(scope, twice, gw_int(scope, 2)));
        gw_push(scope, by_hand[1], DOUBLES(scope, GW_SHAPE(2), 1, 1));
        assert_close(scope, gw_fetch(scope, shared), gw_fetch(scope, by_hand[0]), 1e-14);
        assert_same(scope, gw_fetch(scope, away), gw_fetch(scope, by_hand[1]));
    }
    assert_same(scope, gw_fetch(scope, unused), start);
}

TEST(a_pass_that_a_function_ran_is_applied_by_the_openers_step)
{
    gw_optimizer *optimizer = sgd(scope, 1);
    gw_value *w = create(scope, "handled", DOUBLES(scope, GW_SHAPE(1), 5), optimizer);
    gw_scope *step = begin_recording(scope);
    CALL(step, "server1", "backward", w);
    gw_optimizer_step(step, optimizer);
    assert_ok(gw_scope_end(step));
    assert_near(gw_as_float(scope, gw_fetch(scope, w)), 4, 0);
}

TEST(a_failed_step_says_that_some_was_applied_and_is_not_repeated_in_silence)
{
    gw_optimizer *optimizer = sgd(scope, 1);
    gw_value *start = DOUBLES(scope, GW_SHAPE(1), 5);
    gw_value *bad = create(scope, "poisoned", start, optimizer);
    gw_value *good = gw_parameter(
        scope, "healthy",
        &GW_PARAMETER_OPTIONS(.init = start, .optimizer = optimizer, .server = "server1"));
    gw_scope *parent = scope;
    scope = begin_recording(parent);
    gw_value *poison = gw_mul(scope, gw_fetch(scope, bad), gw_float(scope, NAN));
    gw_backward(scope, gw_add(scope, poison, gw_fetch(scope, good)));
    assert_fails(GW_ERR_INVALID, "may have updated some", gw_optimizer_step(trial, optimizer));
    assert_int_equal(gw_last_outcome(), GW_RAN_AND_FAILED);
    assert_fails(GW_ERR_INVALID, "used up the gradient", gw_optimizer_step(trial, optimizer));
    assert_ok(gw_scope_end(scope));
    assert_near(gw_as_float(parent, gw_fetch(parent, bad)), 5, 0);
    assert_near(gw_as_float(parent, gw_fetch(parent, good)), 4, 0);
}

TEST(a_name_is_not_tied_to_a_server_that_refused_it_or_died)
{
    gw_value *one = FLOATS(scope, GW_SHAPE(1), 1);
    assert_fails(GW_ERR_INVALID, "finite",
                 create(trial, "mobile", FLOATS(trial, GW_SHAPE(1), NAN), NULL));
    command victim = add_peer(scope, "server", "victim");
    gw_value *first =
        gw_parameter(scope, "mobile", &GW_PARAMETER_OPTIONS(.init = one, .server = "victim"));
    kill_peer(&victim);
    assert_fails(GW_ERR_PEER_LOST, "victim is gone", gw_fetch(trial, first));
    assert_fails(GW_ERR_PEER_LOST, "victim is gone", gw_parameter(trial, "mobile", NULL));
    assert_string_equal(gw_owner(scope, create(scope, "mobile", one, NULL)), "server0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_warms_up_and_then_falls_to_zero),
        cmocka_unit_test(a_setting_takes_effect_or_is_an_error),
        cmocka_unit_test(attaching_keeps_the_weights_and_any_mismatch_changes_nothing),
        cmocka_unit_test(a_gradient_is_that_of_the_weights_that_the_forward_pass_saw),
        cmocka_unit_test(no_update_is_lost_or_repeated_when_many_train_at_once),
        cmocka_unit_test(a_step_sums_the_uses_on_all_nodes_and_skips_what_has_no_gradient),
        cmocka_unit_test(a_pass_that_a_function_ran_is_applied_by_the_openers_step),
        cmocka_unit_test(a_failed_step_says_that_some_was_applied_and_is_not_repeated_in_silence),
        cmocka_unit_test(a_name_is_not_tied_to_a_server_that_refused_it_or_died),
    };
    return run_on_cluster(tests);
}
