#include "base/scope.h"
#include "examples/transformer/alone.h"
#include "examples/transformer/stages.h"
#include "tests/support/cluster.h"
#include "tests/support/training.h"

#define S(text) gw_string(scope, text)

static gw_value *input(gw_scope *scope)
{
    return noise(scope, 9, GW_F64, GW_SHAPE(5, 4));
}

static gw_value *local_output(gw_scope *scope)
{
    return small_model(scope, small_weights(scope), GW_ARGS(input(scope)), NULL);
}

static gw_value *host(gw_scope *scope, const char *name, gw_value *description,
                      gw_optimizer *optimizer)
{
    return gw_module(scope, name,
                     &GW_MODULE_OPTIONS(.description = description, .optimizer = optimizer,
                                        .server = "server0"));
}

static gw_value *described(gw_scope *scope, gw_generator *dropping)
{
    return gw_describe(scope, small_model, small_weights(scope), 1, dropping);
}

static gw_value *item(gw_scope *scope, gw_value *list, size_t index)
{
    return gw_arg(scope, gw_items(scope, list), index);
}

DRAINING_TEST(a_described_module_runs_blocking_by_future_and_by_reference)
{
    gw_value *module = host(scope, "plain", described(scope, NULL), NULL);
    gw_value *x = input(scope);
    gw_value *elsewhere = gw_remote(scope, "server1", "slow", GW_ARGS(gw_int(scope, 20), x));
    assert_same(scope, gw_forward(scope, module, GW_ARGS(elsewhere)), local_output(scope));
    assert_same(scope, gw_wait(scope, gw_forward_async(scope, module, GW_ARGS(x))),
                local_output(scope));
    gw_value *kept = gw_forward_remote(scope, module, GW_ARGS(x));
    assert_string_equal(gw_owner(scope, kept), "server0");
    assert_same(scope, gw_fetch(scope, kept), local_output(scope));
    assert_fails(GW_ERR_INVALID, "takes 1 input, not 2", gw_forward(trial, module, GW_ARGS(x, x)));
    assert_fails(GW_ERR_INVALID, "'forward' on server0: linear (in plain/#1): ",
                 gw_forward(trial, module, GW_ARGS(gw_t(trial, x))));
}

DRAINING_TEST(a_module_of_code_is_built_on_another_node_and_ends_with_its_last_holder)
{
    gw_scope *holder = gw_scope_nest(scope, NULL);
    gw_value *module = gw_remote(holder, "worker1", "coded_module", GW_ARGS(small_weights(holder)));
    gw_args x = GW_ARGS(input(scope));
    assert_same(scope, item(scope, gw_forward(holder, module, x), 0), local_output(scope));
    assert_same(scope, item(scope, gw_wait(holder, gw_forward_async(holder, module, x)), 0),
                local_output(scope));
    assert_int_equal(ask(scope, "worker1", "coded_modules"), 1);
    assert_ok(gw_scope_end(holder));
    assert_fails(GW_ERR_INVALID, "the weights must be a map",
                 CALL(trial, "worker1", "coded_module", input(trial)));
    assert_eventually(ask(scope, "worker1", "coded_modules") == 0);
}

DRAINING_TEST(what_is_no_module_cannot_be_run)
{
    assert_fails(GW_ERR_INVALID, "called on a string, which is not an object",
                 gw_forward(trial, gw_remote(trial, "server0", "name", GW_NO_ARGS), GW_NO_ARGS));
    assert_fails(GW_ERR_NOT_FOUND, "no method 'forward'",
                 gw_forward(trial, CALL(trial, "server0", "tally", gw_int(trial, 0)), GW_NO_ARGS));
    assert_fails(GW_ERR_INVALID, "has no .forward", gw_share_module(trial, &GW_MODULE_CODE()));
    assert_fails(GW_ERR_NOT_FOUND, "module 'absent': it does not exist",
                 gw_module(trial, "absent", NULL));
}

DRAINING_TEST(both_kinds_list_their_weights_and_train_as_one_process_does)
{
    gw_value *modules[] = {host(scope, "trained", described(scope, NULL), NULL),
                           CALL(scope, "server1", "coded_module", small_weights(scope))};
    for (size_t i = 0; i < GW_COUNT_OF(modules); i++) {
        gw_optimizer *sgd = gw_optimizer_create(scope, &GW_SGD(.learning_rate = 1));
        gw_value *weights = gw_module_weights(scope, modules[i]);
        assert_int_equal(gw_items(scope, weights).count, 6);
        assert_string_equal(gw_owner(scope, gw_get(scope, weights, "b1")),
                            i ? "server1" : "server0");
        gw_optimizer_add(scope, sgd, weights);

        gw_scope *step = begin_recording(scope);
        gw_value *local = as_leaves(step, small_weights(step));
        gw_value *x = gw_require_grad(step, input(step));
        gw_value *local_x = gw_require_grad(step, x);
        gw_backward(step, gw_sum(step, small_model(step, local, GW_ARGS(local_x), NULL)));
        gw_value *output = gw_forward(step, modules[i], GW_ARGS(x));
        gw_backward(step, gw_sum(step, i ? item(step, output, 0) : output));
        gw_optimizer_step(step, sgd);
        assert_same(step, gw_gradient(step, x), gw_gradient(step, local_x));
        const char *names[] = {"w1", "b1", "w2"};
        for (size_t k = 0; k < GW_COUNT_OF(names); k++) {
            gw_value *before = gw_get(step, local, names[k]);
            assert_same(step, gw_fetch(step, gw_get(step, weights, names[k])),
                        gw_sub(step, before, gw_gradient(step, before)));
        }
        assert_ok(gw_scope_end(step));
    }
    assert_string_equal(gw_owner(scope, gw_parameter(scope, "trained.w1", NULL)), "server0");
}

static bool differ(gw_scope *scope, gw_value *a, gw_value *b)
{
    return gw_as_int(scope, gw_sum(scope, gw_ne(scope, a, b))) != 0;
}

DRAINING_TEST(switching_between_training_and_evaluation_takes_effect_on_the_owner)
{
    gw_args x = GW_ARGS(input(scope));
    gw_value *description = described(scope, gw_generator_create(scope, 1));
    gw_value *module = host(scope, "dropping", description, NULL);
    gw_value *first = gw_forward(scope, module, x);
    assert_true(differ(scope, first, gw_forward(scope, module, x)));
    assert_same(scope, gw_forward(scope, host(scope, "same seed", description, NULL), x), first);
    assert_true(differ(
        scope, first,
        gw_forward(scope,
                   gw_module(scope, "other seed",
                             &GW_MODULE_OPTIONS(.description = description, .seed = UINT64_MAX)),
                   x)));
    gw_set_training(scope, module, false);
    assert_same(scope, CALL(scope, "worker1", "attach_and_run", S("dropping"), input(scope)),
                local_output(scope));
    gw_set_training(scope, module, true);
    assert_true(differ(scope, gw_forward(scope, module, x), local_output(scope)));

    gw_value *coded = CALL(scope, "server1", "coded_module", small_weights(scope));
    assert_true(gw_as_bool(scope, item(scope, gw_forward(scope, coded, x), 1)));
    gw_set_training(scope, coded, false);
    assert_false(gw_as_bool(scope, item(scope, gw_forward(scope, coded, x), 1)));
}

DRAINING_TEST(a_handle_on_a_third_node_runs_the_one_instance)
{
    gw_value *x = input(scope);
    gw_value *module = gw_remote(scope, "server1", "coded_module", GW_ARGS(small_weights(scope)));
    gw_value *passed_on = gw_remote(scope, "worker1", "echo", GW_ARGS(module));
    assert_int_equal(
        gw_as_int(scope, item(scope, CALL(scope, "worker1", "method", module, S("forward"), x), 2)),
        1);
    assert_int_equal(gw_as_int(scope, item(scope, gw_forward(scope, passed_on, GW_ARGS(x)), 2)), 2);
    assert_int_equal(gw_as_int(scope, item(scope, gw_forward(scope, module, GW_ARGS(x)), 2)), 3);
}

static gw_value *by_hand(gw_scope *scope, gw_value *weights, gw_value *step, gw_value *output)
{
    return MAP(scope, S("inputs"), LIST(scope, S("x")), S("weights"), weights, S("steps"),
               LIST(scope, step), S("output"), output);
}

DRAINING_TEST(a_description_can_be_written_by_hand_and_share_weights_with_another)
{
    gw_value *tied = gw_parameter(
        scope, "tied", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 3), .server = "server1"));
    gw_optimizer *sgd = gw_optimizer_create(scope, &GW_SGD(.learning_rate = 1));
    gw_value *description =
        by_hand(scope, MAP(scope, S("w"), tied), LIST(scope, S("y"), S("mul"), S("x"), S("w")),
                LIST(scope, S("y"), S("x")));
    gw_value *first = host(scope, "first user", description, sgd);
    gw_value *second = gw_module(
        scope, "second user", &GW_MODULE_OPTIONS(.description = description, .server = "server1"));
    gw_scope *step = begin_recording(scope);
    gw_value *hidden = item(step, gw_forward(step, first, GW_ARGS(VECTOR(step, 2))), 0);
    gw_backward(step, item(step, gw_forward(step, second, GW_ARGS(hidden)), 0));
    gw_optimizer_step(step, sgd);
    assert_ok(gw_scope_end(step));
    assert_same(scope, gw_fetch(scope, tied), VECTOR(scope, 3 - 2 * 2 * 3));
}

DRAINING_TEST(a_wrong_description_says_where_and_creates_nothing)
{
    gw_value *w = MAP(scope, S("w"), VECTOR(scope, 1));
    gw_value *good = LIST(scope, S("y"), S("mul"), S("x"), S("w"));
    const struct {
        gw_value *description;
        const char *words;
    } cases[] = {
        {S("text"), "expected a map"},
        {MAP(scope, S("inputs"), w), "'weights'"},
        {by_hand(scope, w, LIST(scope, S("y"), S("conv"), S("x")), S("y")),
         "step 0: there is no op 'conv'"},
        {by_hand(scope, w, LIST(scope, S("y"), S("relu"), S("y")), S("y")),
         "'y' is no input, weight or earlier"},
        {by_hand(scope, w, LIST(scope, S("w"), S("relu"), S("x")), S("w")), "'w' is given twice"},
        {by_hand(scope, w, LIST(scope, S("y"), S("dropout"), S("x")), S("y")), "and a probability"},
        {by_hand(scope, w, LIST(scope, S("y"), S("relu"), gw_share(scope, w)), S("y")),
         "one of the weights"},
        {by_hand(scope, w, LIST(scope, S("y")), S("y")), "step 0: "},
        {by_hand(scope, w, good, S("z")), "'z' is no input"},
        {by_hand(scope, w, good, gw_int(scope, 1)), "expected a string"},
        {by_hand(scope, MAP(scope, S("w"), S("1")), good, S("y")), "the weight 'w' is a string"},
        {by_hand(scope, MAP(scope, S("w"), VECTOR(scope, NAN)), good, S("y")),
         "'w': the first weights"},
    };
    int64_t before = counter(scope, "server0", "modules") + counter(scope, "server0", "parameters");
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        gw_scope *trial = gw_scope_nest(scope, NULL);
        host(trial, "wrong", cases[i].description, NULL);
        assert_int_not_equal(gw_scope_end(trial), GW_OK);
        assert_contains(gw_last_error(), cases[i].words);
    }
    assert_int_equal(counter(scope, "server0", "modules") + counter(scope, "server0", "parameters"),
                     before);
}

DRAINING_TEST(attaching_keeps_the_weights_and_any_mismatch_is_an_error)
{
    gw_value *step =
        LIST(scope, S("y"), S("where"), gw_ones(scope, GW_BOOLEAN, GW_SHAPE(1)), S("w"), S("x"));
    gw_value *one = MAP(scope, S("w"), VECTOR(scope, 1));
    host(scope, "fixed", by_hand(scope, one, step, S("y")), NULL);
    gw_value *again = host(
        scope, "fixed", by_hand(scope, MAP(scope, S("w"), VECTOR(scope, 2)), step, S("y")), NULL);
    assert_same(scope, gw_forward(scope, again, GW_ARGS(VECTOR(scope, 5))), VECTOR(scope, 1));
    gw_value *other =
        LIST(scope, S("y"), S("where"), gw_zeros(scope, GW_BOOLEAN, GW_SHAPE(1)), S("w"), S("x"));
    gw_value *more = MAP(scope, S("w"), VECTOR(scope, 1), S("v"), VECTOR(scope, 1));
    gw_value *wider = MAP(scope, S("w"), VECTOR(scope, 1, 2));
    assert_fails(GW_ERR_INVALID, "exists with other steps",
                 host(trial, "fixed", by_hand(trial, one, other, S("y")), NULL));
    assert_fails(GW_ERR_INVALID, "exists with other weights",
                 host(trial, "fixed", by_hand(trial, more, step, S("y")), NULL));
    assert_fails(GW_ERR_NOT_FOUND, "does not exist", gw_parameter(trial, "fixed.v", NULL));
    assert_fails(GW_ERR_INVALID, "exists as f64[1], not f64[2]",
                 host(trial, "fixed", by_hand(trial, wider, step, S("y")), NULL));
    assert_fails(GW_ERR_INVALID, "exists on server0",
                 gw_module(trial, "fixed", &GW_MODULE_OPTIONS(.server = "server1")));
}

enum { MEASURING, WRITING, SPLITTING, CALLING, ASKING, CAPTURING, PAUSING, ESCAPING, MISDEEDS };
static gw_value *escaped;

static gw_value *misbehave(gw_scope *scope, gw_value *weights, gw_args inputs, void *how)
{
    (void)weights;
    gw_value *x = gw_arg(scope, inputs, 0);
    switch (*(int *)how) {
    case MEASURING:
        return gw_int(scope, gw_size(scope, x, 0));
    case WRITING:
        return gw_add_in_place(scope, x, x);
    case SPLITTING:
        return gw_split(scope, x, 0, 1);
    case CALLING:
        return CALL(scope, "server0", "echo", x);
    case ASKING:
        return gw_is_training(scope) ? x : NULL;
    case CAPTURING:
        return gw_add(scope, x, LEAF(scope, 1));
    case PAUSING:
        return gw_scope_return(gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.no_grad = true)), scope, x);
    default:
        escaped = gw_keep(x);
        return VECTOR(scope, 1);
    }
}

DRAINING_TEST(what_a_description_cannot_hold_is_an_error)
{
    const char *words[MISDEEDS] = {"no shapes or elements",
                                   "add_in_place",
                                   "split",
                                   "cannot be sent",
                                   "for training and for evaluation",
                                   "make it a weight",
                                   "use gw_detach",
                                   "its output: a tensor here does not come from"};
    for (int how = 0; how < MISDEEDS; how++)
        assert_fails(GW_ERR_INVALID, words[how], gw_describe(trial, misbehave, NULL, 1, &how));
    assert_fails(GW_ERR_INVALID, "only for the model that got it", gw_relu(trial, escaped));
    gw_release(escaped);
}

DRAINING_TEST(a_backward_step_in_a_module_is_named_by_its_module_and_its_step)
{
    gw_value *module = host(
        scope, "roots",
        by_hand(scope, gw_map(scope, GW_NO_ARGS), LIST(scope, S("y"), S("sqrt"), S("x")), S("y")),
        NULL);
    gw_scope *step =
        gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.record_gradients = true, .detect_anomalies = true));
    gw_backward(step,
                gw_mul(step, gw_forward(step, module, GW_ARGS(LEAF(step, 0))), gw_int(step, 0)));
    assert_error(gw_scope_end(step), GW_ERR_INVALID,
                 "on server0: backward through sqrt (op 1 of the forward pass, in roots/y, reached "
                 "by worker0 > ");
}

static int64_t round_trips(gw_scope *scope)
{
    /* Asking the two others takes one each. */
    int64_t mine = counter(scope, "worker0", "round_trips");
    return mine + counter(scope, "server0", "round_trips") +
           counter(scope, "server1", "round_trips");
}

DRAINING_TEST(a_step_over_one_module_takes_three_round_trips)
{
    enum { STEPS = 10, ASKING_TRIPS = 2 };
    gw_optimizer *adam = gw_optimizer_create(scope, &GW_ADAM());
    gw_value *module = host(scope, "counted", described(scope, NULL), adam);
    int64_t before = round_trips(scope);
    for (int i = 0; i < STEPS; i++) {
        gw_scope *step = begin_recording(scope);
        gw_value *x = i % 2 ? gw_require_grad(step, input(step)) : input(step);
        gw_backward(step, gw_sum(step, gw_forward(step, module, GW_ARGS(x))));
        gw_optimizer_step(step, adam);
        assert_ok(gw_scope_end(step));
    }
    assert_int_equal(round_trips(scope) - before - ASKING_TRIPS, 3 * STEPS);
    assert_near(gw_optimizer_get(scope, adam, "steps"), STEPS, 0);
}

DRAINING_TEST(a_split_transformer_has_the_losses_of_one_process_at_every_step)
{
    const sizes tiny = {.layers = 2, .heads = 2, .width = 16, .length = 8};
    gw_optimizer *optimizers[2];
    for (size_t i = 0; i < 2; i++)
        optimizers[i] = gw_optimizer_create(scope, &GW_SGD(.learning_rate = 0.3, .momentum = 0.5));
    gw_value *whole = as_parameters(
        scope, scope->node, first_weights(scope, WHOLE(tiny), gw_generator_create(scope, 1)),
        optimizers[0]);
    pipeline stages = host_stages(scope, tiny, gw_generator_create(scope, 1), optimizers[1]);
    gw_generator *random = gw_generator_create(scope, 2);
    double loss = NAN;
    for (int64_t i = 0; i < 40; i++) {
        gw_scope *step = begin_recording(scope);
        gw_value *text = gw_randint(step, random, GW_SHAPE(7, 3 + i % 7), 0, 5);
        gw_value *alone = loss_on(step, tiny, fetch_all(step, whole), text);
        gw_backward(step, alone);
        loss = run_pipeline(step, stages, text, 1 + i % 7);
        assert_near(loss, gw_as_float(step, alone), 1e-5);
        assert_near(gw_clip_gradients(step, optimizers[1], 1),
                    gw_clip_gradients(step, optimizers[0], 1), 1e-4);
        gw_optimizer_step(step, optimizers[0]);
        gw_optimizer_step(step, optimizers[1]);
        assert_ok(gw_scope_end(step));
    }
    assert_true(loss < 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_described_module_runs_blocking_by_future_and_by_reference),
        cmocka_unit_test(a_module_of_code_is_built_on_another_node_and_ends_with_its_last_holder),
        cmocka_unit_test(what_is_no_module_cannot_be_run),
        cmocka_unit_test(both_kinds_list_their_weights_and_train_as_one_process_does),
        cmocka_unit_test(switching_between_training_and_evaluation_takes_effect_on_the_owner),
        cmocka_unit_test(a_handle_on_a_third_node_runs_the_one_instance),
        cmocka_unit_test(a_description_can_be_written_by_hand_and_share_weights_with_another),
        cmocka_unit_test(a_wrong_description_says_where_and_creates_nothing),
        cmocka_unit_test(attaching_keeps_the_weights_and_any_mismatch_is_an_error),
        cmocka_unit_test(what_a_description_cannot_hold_is_an_error),
        cmocka_unit_test(a_backward_step_in_a_module_is_named_by_its_module_and_its_step),
        cmocka_unit_test(a_step_over_one_module_takes_three_round_trips),
        cmocka_unit_test(a_split_transformer_has_the_losses_of_one_process_at_every_step),
    };
    return run_on_cluster(tests);
}
