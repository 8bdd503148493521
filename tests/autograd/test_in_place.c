/* The values and gradients of changes in place are in the fixtures. These are their refusals. */
#include "tests/support/check.h"

RECORDING_TEST(changing_a_saved_value_fails_the_pass_and_names_both_ops)
{
    gw_value *x = LEAF(scope, 1, 2);
    gw_value *one = gw_int(scope, 1);
    assert_fails(
        GW_ERR_INVALID,
        "backward through exp: the f64[2] that it saved has since been changed by add_in_place",
        gw_backward(trial, gw_sum(trial, gw_add_in_place(trial, gw_exp(trial, x), one))));

    gw_value *factor = VECTOR(scope, 3, 4, 5);
    gw_value *loss = gw_sum(scope, gw_mul(scope, x, gw_slice(scope, factor, 0, 0, 2)));
    gw_assign(scope, gw_select(scope, gw_detach(scope, factor), 0, 1), one);
    assert_fails(GW_ERR_INVALID,
                 "through mul: the f64[2] that it saved has since been changed by assign",
                 gw_backward(trial, loss));

    gw_value *labels = INTEGERS(scope, GW_SHAPE(1), 0);
    loss = gw_cross_entropy(scope, gw_unsqueeze(scope, x, 0), labels);
    gw_add_in_place(scope, labels, one);
    assert_fails(GW_ERR_INVALID, "through cross_entropy: the i64[1]", gw_backward(trial, loss));
}

RECORDING_TEST(an_update_under_no_grad_is_noticed_too)
{
    gw_value *x = LEAF(scope, 3);
    gw_value *square = gw_mul(scope, x, x);
    gw_scope *quiet = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.no_grad = true));
    gw_scope_return(quiet, scope, gw_div_in_place(quiet, x, gw_int(quiet, 2)));
    assert_fails(GW_ERR_INVALID, "changed by div_in_place", gw_backward(trial, square));
}

RECORDING_TEST(a_constant_that_is_filled_in_takes_on_gradients_in_its_earlier_views_too)
{
    gw_value *x = LEAF(scope, 2, 3);
    gw_value *buffer = gw_empty(scope, GW_F32, GW_SHAPE(2, 2));
    gw_value *column = gw_select(scope, buffer, 1, 1);
    for (int64_t row = 0; row < 2; row++)
        gw_assign(scope, gw_select(scope, buffer, 0, row),
                  gw_pow(scope, x, gw_int(scope, row + 1)));
    gw_backward_from(scope, GW_ARGS(column),
                     &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(FLOATS(scope, GW_SHAPE(2), 1, 10))));
    assert_gradient(scope, x, 0, 1 + 60);
}

RECORDING_TEST(what_cannot_be_changed_is_left_as_it_was)
{
    gw_value *x = LEAF(scope, 1, 2);
    gw_value *plain = VECTOR(scope, 1, 2);
    gw_value *twice = gw_add(scope, x, x);
    gw_value *one = gw_int(scope, 1);
    const gw_status invalid = GW_ERR_INVALID;
    assert_fails(invalid, "add_in_place: f64[2] is a leaf", gw_add_in_place(trial, x, one));
    assert_fails(invalid, "assign: f64[] is a leaf or a view of one",
                 gw_assign(trial, gw_select(trial, x, 0, 0), one));
    assert_fails(invalid, "is detached", gw_mul_in_place(trial, gw_detach(trial, plain), x));
    assert_fails(invalid, "sub_in_place: the result, f64[1, 2], does not fit in f64[2]",
                 gw_sub_in_place(trial, plain, gw_unsqueeze(trial, plain, 0)));
    assert_fails(invalid, "div_in_place: the result, f32[1], does not fit in i64[1]",
                 gw_div_in_place(trial, INTEGERS(trial, GW_SHAPE(1), 4), one));
    assert_fails(invalid, "with strides [0, 1] may repeat elements",
                 gw_add_in_place(trial, gw_expand(trial, plain, GW_SHAPE(3, 2)), one));
    assert_fails(
        invalid, "may repeat elements",
        gw_add_in_place(trial, gw_as_strided(trial, twice, GW_SHAPE(2), GW_SHAPE(0), 0), one));
    assert_fails(invalid, "pow_in_place: expected a tensor, got NULL",
                 gw_pow_in_place(trial, plain, NULL));
    assert_same(scope, gw_stack(scope, 0, GW_ARGS(x, plain, twice)),
                DOUBLES(scope, GW_SHAPE(3, 2), 1, 2, 1, 2, 2, 4));
}

TEST(an_operand_that_overlaps_the_target_is_read_as_it_was)
{
    gw_value *x = gw_arange(scope, GW_F32, 0, 2000, 1);
    gw_value *later = gw_slice(scope, x, 0, 1, INT64_MAX);
    gw_sub_in_place(scope, later, gw_slice(scope, x, 0, 0, -1));
    assert_same(scope, later, gw_ones(scope, GW_F32, GW_SHAPE(1999)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changing_a_saved_value_fails_the_pass_and_names_both_ops),
        cmocka_unit_test(an_update_under_no_grad_is_noticed_too),
        cmocka_unit_test(a_constant_that_is_filled_in_takes_on_gradients_in_its_earlier_views_too),
        cmocka_unit_test(what_cannot_be_changed_is_left_as_it_was),
        cmocka_unit_test(an_operand_that_overlaps_the_target_is_read_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
