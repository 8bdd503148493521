/* The program's own code in a pass: hooks, custom ops, and the check that vouches for those. */
#include "base/value.h"
#include "tests/support/check.h"

static gw_value *times(gw_scope *scope, gw_value *x, void *factor)
{
    return gw_mul(scope, x, gw_float(scope, *(double *)factor));
}

static gw_value *plus_one_in_place(gw_scope *scope, gw_value *x, void *calls)
{
    ++*(int *)calls;
    return gw_add_in_place(scope, x, gw_int(scope, 1));
}

static gw_value *fixed_answer(gw_scope *scope, gw_value *x, void *answer)
{
    (void)scope, (void)x;
    return answer;
}

RECORDING_TEST(tensor_hooks_see_the_whole_gradient_once_and_in_their_order)
{
    int calls = 0;
    gw_value *x = LEAF(scope, 1, 2);
    gw_value *other = LEAF(scope, 1, 2);
    gw_value *y = gw_clone(scope, x);
    gw_hook_tensor(scope, y, plus_one_in_place, &calls);
    gw_hook_tensor(scope, y, times, &(double){10});
    gw_hook_tensor(scope, x, times, &(double){-1});
    gw_hook_tensor(scope, other, fixed_answer, NULL);
    gw_backward(scope, gw_sum(scope, gw_add(scope, gw_add(scope, y, other), y)));
    assert_int_equal(calls, 1);
    assert_gradient(scope, x, -30, -30);
    assert_gradient(scope, other, 1, 1);
}

static gw_value *swap_gradients(gw_scope *scope, gw_value *gradient, gw_args inputs, void *seen)
{
    *(double *)seen = gw_as_float(scope, gradient);
    return gw_list(scope, GW_ARGS(gw_arg(scope, inputs, 1), gw_arg(scope, inputs, 0)));
}

static gw_value *count_gradients(gw_scope *scope, gw_value *gradient, gw_args inputs, void *total)
{
    (void)gradient;
    *(double *)total =
        gw_as_float(scope, gw_sum(scope, inputs.items[0])) + 100 * (double)inputs.count;
    return NULL;
}

RECORDING_TEST(an_ops_hook_sees_and_replaces_the_gradients_of_its_arguments)
{
    double seen = 0;
    double total = 0;
    gw_value *a = LEAF(scope, 9, 2);
    gw_value *b = LEAF(scope, 5);
    gw_value *part = gw_slice(scope, a, 0, 1, 2);
    gw_value *product = gw_mul(scope, part, b);
    gw_hook_op(scope, product, swap_gradients, &seen);
    gw_hook_op(scope, part, count_gradients, &total);
    gw_backward(scope, gw_add(scope, product, product));
    assert_near(seen, 2, 0);
    assert_near(total, 4 + 400, 0);
    assert_gradient(scope, a, 0, 4);
    assert_gradient(scope, b, 10);
}

static gw_value *refuse(gw_scope *scope, gw_value *x, void *unused)
{
    (void)x, (void)unused;
    return gw_fail(scope, GW_ERR_FAILED, "not today");
}

static gw_value *ask_own_context(gw_scope *scope, gw_value *gradient, void *leaf_and_scope)
{
    void **given = leaf_and_scope;
    gw_scope *inside = gw_scope_nest(given[1], NULL);
    (void)gradient;
    return gw_scope_return(inside, scope, gw_gradient(inside, given[0]));
}

static void go_back_with_hook(gw_scope *scope, gw_value *x, gw_tensor_hook *hook, void *data)
{
    gw_value *loss = gw_sum(scope, x);
    gw_hook_tensor(scope, loss, hook, data);
    gw_backward(scope, loss);
}

RECORDING_TEST(a_hook_that_is_misplaced_or_goes_wrong_is_an_error_and_no_hang)
{
    gw_value *x = LEAF(scope, 1);
    const gw_status invalid = GW_ERR_INVALID;
    assert_fails(invalid, "f64[1] has no gradient in this context",
                 gw_hook_tensor(trial, VECTOR(trial, 1), refuse, NULL));
    assert_fails(invalid, "no op on this node gave", gw_hook_op(trial, x, swap_gradients, NULL));
    assert_fails(invalid, "the hook is NULL", gw_hook_tensor(trial, x, NULL, NULL));
    assert_fails(GW_ERR_FAILED, "backward: a hook on f64[]: not today",
                 go_back_with_hook(trial, x, refuse, NULL));
    assert_fails(invalid, "a gradient of f64[1] came for a tensor of f64[]",
                 go_back_with_hook(trial, x, fixed_answer, x));
    assert_fails(invalid, "cannot use the context of its own pass",
                 go_back_with_hook(trial, x, ask_own_context, (void *[]){x, scope}));
}

static gw_value *narrow(gw_scope *scope, gw_value *x, void *counts)
{
    ((int *)counts)[0]++;
    return gw_list(scope, GW_ARGS(gw_cast(scope, x, GW_BF16)));
}

static gw_value *widen(gw_scope *scope, gw_value *packed, void *counts)
{
    ((int *)counts)[1]++;
    return gw_cast(scope, gw_arg(scope, gw_items(scope, packed), 0), GW_F64);
}

static gw_value *as_it_is(gw_scope *scope, gw_value *x, void *unused)
{
    (void)scope, (void)unused;
    return x;
}

RECORDING_TEST(saved_tensors_go_through_the_hooks_of_the_scope_that_saved_them)
{
    int counts[2] = {0};
    gw_value *x = LEAF(scope, 1);
    gw_scope *inner = gw_scope_nest(scope, NULL);
    gw_hook_saved(inner, narrow, widen, counts);
    gw_value *factor = VECTOR(scope, 257);
    gw_value *y = gw_scope_return(inner, scope, gw_mul(inner, gw_add(inner, x, x), factor));
    assert_int_equal(factor->object.holders, 1);
    y = gw_mul(scope, y, VECTOR(scope, 1.001));
    assert_true(counts[0] == 1 && counts[1] == 0);
    gw_backward(scope, y);
    assert_true(counts[0] == 1 && counts[1] == 1);
    assert_gradient(scope, x, 2 * 256 * 1.001);

    const gw_status invalid = GW_ERR_INVALID;
    assert_fails(invalid, "need both hooks", gw_hook_saved(trial, narrow, NULL, NULL));
    assert_fails(GW_ERR_FAILED, "exp: the pack hook: not today",
                 gw_hook_saved(trial, refuse, refuse, NULL), gw_exp(trial, x));
    assert_fails(invalid, "through exp: the unpack hook gave a list for f64[1]",
                 gw_hook_saved(trial, narrow, as_it_is, counts),
                 gw_backward(trial, gw_exp(trial, x)));
    assert_fails(invalid, "changed by add_in_place", gw_hook_saved(trial, as_it_is, as_it_is, NULL),
                 gw_backward(trial, gw_add_in_place(trial, gw_exp(trial, x), x)));
}

/* (x, y, name): [x * y, x + y, the number of elements]. `data` scales its derivatives by x. */
static gw_value *pair_forward(gw_scope *scope, gw_args args, gw_value **saved, void *data)
{
    (void)data;
    gw_value *x = gw_arg(scope, args, 0);
    gw_value *y = gw_arg(scope, args, 1);
    *saved = gw_list(scope, GW_ARGS(x, y));
    return gw_list(
        scope, GW_ARGS(gw_mul(scope, x, y), gw_add(scope, x, y), INTEGERS(scope, GW_SHAPE(1), 2)));
}

static gw_value *pair_backward(gw_scope *scope, gw_value *saved, gw_value *gradient, void *data)
{
    gw_args inputs = gw_items(scope, saved);
    gw_args above = gw_items(scope, gradient);
    gw_value_expect(scope, gw_arg(scope, above, 2), GW_NIL);
    gw_value *of_x = gw_add(scope, gw_mul(scope, above.items[0], inputs.items[1]), above.items[1]);
    gw_value *of_y = gw_add(scope, gw_mul(scope, above.items[0], inputs.items[0]), above.items[1]);
    return gw_list(scope, GW_ARGS(times(scope, of_x, data), of_y, gw_nil(scope)));
}

static gw_value *pair_tangent(gw_scope *scope, gw_value *saved, gw_args tangents, void *data)
{
    gw_args inputs = gw_items(scope, saved);
    gw_value *of_x = times(scope, tangents.items[0], (double *)data + 1);
    gw_value *of_product = gw_add(scope, gw_mul(scope, of_x, inputs.items[1]),
                                  gw_mul(scope, tangents.items[1], inputs.items[0]));
    return gw_list(scope,
                   GW_ARGS(of_product, gw_add(scope, of_x, tangents.items[1]), gw_nil(scope)));
}

static gw_args pair(gw_scope *scope, gw_value *x, gw_value *y, double factors[2])
{
    gw_custom_op op =
        GW_CUSTOM_OP(.name = "pair", .forward = pair_forward, .backward = pair_backward,
                     .tangent = pair_tangent, .data = factors);
    return gw_items(scope, gw_apply(scope, &op, GW_ARGS(x, y, gw_string(scope, "extra"))));
}

static gw_value *both_of_pair(gw_scope *scope, gw_args args, void *factors)
{
    gw_args results = pair(scope, gw_arg(scope, args, 0), gw_arg(scope, args, 1), factors);
    return gw_cat(scope, 0, GW_ARGS(gw_arg(scope, results, 0), gw_arg(scope, results, 1)));
}

static double right[2] = {1, 1};

RECORDING_TEST(a_custom_op_with_several_results_gets_zeros_for_the_unused)
{
    gw_value *x = LEAF(scope, 2, 3);
    gw_backward(scope, gw_sum(scope, gw_arg(scope, pair(scope, x, VECTOR(scope, 5, 7), right), 0)));
    assert_gradient(scope, x, 5, 7);

    gw_value *y = VECTOR(scope, 5, 7);
    gw_value *loss = gw_sum(scope, gw_arg(scope, pair(scope, x, y, right), 1));
    gw_assign(scope, y, gw_int(scope, 0));
    assert_fails(GW_ERR_INVALID, "through pair: the f64[2] that it saved has since been changed",
                 gw_backward(trial, loss));
}

TEST(the_gradient_check_passes_a_right_op_and_names_what_is_wrong_with_another)
{
    gw_args inputs = GW_ARGS(VECTOR(scope, 2, 3), VECTOR(scope, 5, 7));
    const gw_check_options *both = &GW_CHECK_OPTIONS(.forward_mode = true);
    gw_check_gradients(scope, both_of_pair, inputs, right, both);
    assert_fails(GW_ERR_FAILED,
                 "for element 0 of the result by element 0 of input 0, backward gives 5.05 and "
                 "finite differences give 5",
                 gw_check_gradients(trial, both_of_pair, inputs, (double[]){1.01, 1}, NULL));
    assert_fails(GW_ERR_FAILED, "forward mode gives nan",
                 gw_check_gradients(trial, both_of_pair, inputs, (double[]){1, NAN}, both));
    assert_fails(GW_ERR_INVALID, "input 0: expected a tensor of f64, got f32[1]",
                 gw_check_gradients(trial, both_of_pair, GW_ARGS(FLOATS(trial, GW_SHAPE(1), 1)),
                                    right, NULL));
    assert_fails(GW_ERR_INVALID, "an f64 tensor among the inputs",
                 gw_check_gradients(trial, both_of_pair, GW_ARGS(gw_int(trial, 1)), right, NULL));
    gw_value *large = gw_zeros(scope, GW_F64, GW_SHAPE(5000));
    assert_fails(GW_ERR_LIMIT, "pairs",
                 gw_check_gradients(trial, both_of_pair, GW_ARGS(large, large), right, NULL));
}

/* Keeps only its input, and runs the function again to go back through it. */
static gw_value *checkpoint_forward(gw_scope *scope, gw_args args, gw_value **saved, void *unused)
{
    (void)unused;
    return gw_sin(scope, gw_exp(scope, *saved = gw_arg(scope, args, 0)));
}

static gw_value *checkpoint_backward(gw_scope *scope, gw_value *saved, gw_value *gradient,
                                     void *unused)
{
    gw_scope *again = begin_recording(scope);
    gw_value *x = gw_require_grad(again, saved);
    gw_backward_from(again, GW_ARGS(checkpoint_forward(again, GW_ARGS(x), &saved, unused)),
                     &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(gradient)));
    return gw_scope_return(again, scope, gw_list(again, GW_ARGS(gw_gradient(again, x))));
}

static gw_value *checkpointed(gw_scope *scope, gw_args args, void *unused)
{
    return gw_apply(scope,
                    &GW_CUSTOM_OP(.name = "checkpoint", .forward = checkpoint_forward,
                                  .backward = checkpoint_backward, .data = unused),
                    args);
}

static gw_value *overwrite_argument(gw_scope *scope, gw_args args, gw_value **saved, void *unused)
{
    (void)saved, (void)unused;
    return gw_assign(scope, gw_arg(scope, args, 0), gw_int(scope, 0));
}

static gw_value *fixed_gradients(gw_scope *scope, gw_value *saved, gw_value *gradient, void *answer)
{
    (void)saved;
    return fixed_answer(scope, gradient, answer);
}

static void go_back_with(gw_scope *scope, gw_value *answer)
{
    gw_custom_op op = GW_CUSTOM_OP(.name = "odd", .forward = checkpoint_forward,
                                   .backward = fixed_gradients, .data = answer);
    gw_backward(scope, gw_apply(scope, &op, GW_ARGS(LEAF(scope, 1))));
}

RECORDING_TEST(a_custom_op_may_run_a_pass_of_its_own_and_its_mistakes_are_named)
{
    gw_value *x = VECTOR(scope, 0.5, 1);
    const gw_status invalid = GW_ERR_INVALID;
    gw_check_gradients(scope, checkpointed, GW_ARGS(x), NULL, NULL);
    assert_fails(invalid, "checkpoint: an argument has a tangent",
                 checkpointed(trial, GW_ARGS(gw_dual(trial, x, x)), NULL));
    assert_fails(invalid, "through odd: expected a list with a gradient or nil for each of 1",
                 go_back_with(trial, x));
    assert_fails(invalid, "got NULL", go_back_with(trial, NULL));
    assert_fails(invalid, "argument 0: a gradient of f64[2] came for a tensor of f64[1]",
                 go_back_with(trial, gw_list(trial, GW_ARGS(x))));
    assert_fails(invalid, "name cannot be empty", gw_apply(trial, NULL, GW_ARGS(x)));
    assert_fails(invalid, "needs both", gw_apply(trial, &GW_CUSTOM_OP(.name = "half"), GW_ARGS(x)));
    assert_fails(invalid, "rude: it changed an argument in place",
                 gw_apply(trial,
                          &GW_CUSTOM_OP(.name = "rude", .forward = overwrite_argument,
                                        .backward = fixed_gradients),
                          GW_ARGS(x)));
}

static gw_value *pass_through(gw_scope *scope, gw_args args, gw_value **saved, void *unused)
{
    (void)saved, (void)unused;
    return gw_arg(scope, args, 0);
}

static gw_value *note_retention(gw_scope *scope, gw_value *saved, gw_value *gradient, void *retains)
{
    (void)saved;
    *(bool *)retains = gw_retains_graph(scope);
    return gw_list(scope, GW_ARGS(gradient));
}

static void count_release(void *releases)
{
    ++*(int *)releases;
}

TEST(another_engine_learns_a_contexts_id_its_end_and_what_a_pass_retains)
{
    int releases = 0;
    assert_int_equal(gw_current_context(scope).number, 0);
    assert_fails(GW_ERR_INVALID, "no autograd context",
                 gw_at_context_end(trial, count_release, &releases));
    assert_int_equal(releases, 1);

    gw_scope *step = begin_recording(scope);
    gw_scope *inner = begin_recording(step);
    gw_scope *other = begin_recording(scope);
    assert_int_equal(gw_current_context(inner).number, gw_current_context(step).number);
    assert_int_not_equal(gw_current_context(other).number, gw_current_context(step).number);
    gw_at_context_end(inner, count_release, &releases);
    assert_ok(gw_scope_end(inner));
    assert_ok(gw_scope_end(other));

    bool retains = false;
    gw_value *loss = gw_apply(step,
                              &GW_CUSTOM_OP(.name = "theirs", .forward = pass_through,
                                            .backward = note_retention, .data = &retains),
                              GW_ARGS(LEAF(step, 1)));
    gw_backward_from(step, GW_ARGS(loss), &GW_BACKWARD_OPTIONS(.retain_graph = true));
    assert_true(retains);
    gw_backward(step, loss);
    assert_false(retains);
    assert_int_equal(releases, 1);
    assert_ok(gw_scope_end(step));
    assert_int_equal(releases, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensor_hooks_see_the_whole_gradient_once_and_in_their_order),
        cmocka_unit_test(an_ops_hook_sees_and_replaces_the_gradients_of_its_arguments),
        cmocka_unit_test(a_hook_that_is_misplaced_or_goes_wrong_is_an_error_and_no_hang),
        cmocka_unit_test(saved_tensors_go_through_the_hooks_of_the_scope_that_saved_them),
        cmocka_unit_test(a_custom_op_with_several_results_gets_zeros_for_the_unused),
        cmocka_unit_test(the_gradient_check_passes_a_right_op_and_names_what_is_wrong_with_another),
        cmocka_unit_test(a_custom_op_may_run_a_pass_of_its_own_and_its_mistakes_are_named),
        cmocka_unit_test(another_engine_learns_a_contexts_id_its_end_and_what_a_pass_retains),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
