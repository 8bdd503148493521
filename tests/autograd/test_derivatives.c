#include "autograd/derivatives.h"
#include "tests/support/check.h"

enum { INPUTS = 6 };

/* Inputs: [3, 4], [3, 4], [3, 1], [4], [4, 2] and a scalar. */
static gw_value *apply_op(gw_scope *scope, gw_op op, gw_value *const *in)
{
    switch (op) {
    case GW_OP_add:
        return gw_add(scope, gw_add(scope, in[2], in[3]), gw_add(scope, in[0], in[5]));
    case GW_OP_sub:
        return gw_sub(scope, gw_sub(scope, gw_int(scope, 1), in[2]), gw_sub(scope, in[0], in[3]));
    case GW_OP_mul:
        return gw_mul(scope, gw_mul(scope, in[2], in[3]), gw_mul(scope, in[0], in[0]));
    case GW_OP_div:
        return gw_div(scope,
                      gw_div(scope, gw_float(scope, 0.5), gw_add(scope, in[2], gw_int(scope, 2))),
                      gw_add(scope, in[0], gw_int(scope, 3)));
    case GW_OP_relu:
        return gw_relu(scope, in[0]);
    case GW_OP_sum:
        return gw_sum(scope, in[0]);
    case GW_OP_mean:
        return gw_mean(scope, in[0]);
    case GW_OP_matmul:
        return gw_matmul(scope, in[0], in[4]);
    case GW_OP_linear:
        return gw_add(scope, gw_linear(scope, in[0], in[1], gw_reshape(scope, in[2], GW_SHAPE(3))),
                      gw_linear(scope, in[1], in[1], gw_nil(scope)));
    case GW_OP_cross_entropy:
        return gw_cross_entropy(scope, in[0], INTEGERS(scope, GW_SHAPE(3), 3, 0, 3));
    case GW_OP_cast:
        return gw_cast(scope, in[0], GW_F64);
    case GW_OP_reshape:
        return gw_reshape(scope, in[0], GW_SHAPE(2, -1, 3));
    case GW_OP_slice:
        return gw_slice(scope, gw_slice(scope, in[0], 1, 1, -1), 0, 1, 9);
    case GW_OP_index_select:
        return gw_index_select(scope, in[0], 1, INTEGERS(scope, GW_SHAPE(3), 2, 0, 2));
    default:
        return gw_fail(scope, GW_ERR_FAILED, "%s has a derivative but no test", gw_op_name(op));
    }
}

/* Weighted, so that every element's gradient differs. */
static gw_value *loss_of(gw_scope *scope, gw_value *const *inputs, const void *op)
{
    gw_value *result = apply_op(scope, *(const gw_op *)op, inputs);
    return gw_sum(scope,
                  gw_mul(scope, result, noise(scope, 99, GW_F64, gw_shape_of(scope, result))));
}

TEST(every_derivative_matches_finite_differences)
{
    const gw_shape shapes[INPUTS] = {GW_SHAPE(3, 4), GW_SHAPE(3, 4), GW_SHAPE(3, 1),
                                     GW_SHAPE(4),    GW_SHAPE(4, 2), GW_SCALAR_SHAPE};
    gw_value *inputs[INPUTS];
    for (size_t i = 0; i < INPUTS; i++)
        inputs[i] = gw_require_grad(scope, noise(scope, i, GW_F64, shapes[i]));
    for (gw_op op = 0; op < GW_OP_COUNT; op++) {
        if (!gw_derivative_of(op))
            continue;
        gw_scope *step = begin_recording(scope);
        gw_backward(step, loss_of(step, inputs, &op));
        for (size_t i = 0; i < INPUTS; i++) {
            gw_value *gradient = gw_gradient(step, inputs[i]);
            assert_close(
                step, gw_kind_of(gradient) == GW_NIL ? gw_zeros(step, GW_F64, shapes[i]) : gradient,
                finite_differences(step, loss_of, &op, (gw_args){INPUTS, inputs}, i), 1e-7);
        }
        assert_ok(gw_scope_end(step));
    }
}

TEST(a_gradient_comes_back_through_a_cast_in_the_leafs_type)
{
    gw_scope *step = begin_recording(scope);
    gw_value *x = gw_require_grad(step, FLOATS(step, GW_SHAPE(2), 1, -3));
    gw_value *wide = gw_cast(step, x, GW_F64);
    gw_backward(step, gw_sum(step, gw_mul(step, wide, wide)));
    assert_same(step, gw_gradient(step, x), FLOATS(step, GW_SHAPE(2), 2, -6));
    assert_ok(gw_scope_end(step));
}

TEST(gradients_belong_to_their_context_and_add_up_over_losses)
{
    gw_value *x = gw_require_grad(scope, FLOATS(scope, GW_SHAPE(1), 3));
    gw_scope *one = begin_recording(scope);
    gw_scope *other = begin_recording(scope);
    gw_value *square = gw_mul(one, x, x);
    gw_value *triple = gw_mul(one, x, gw_int(one, 3));
    gw_backward(other, gw_mul(other, square, x)); /* `square` is a constant there */
    gw_backward(one, square);
    gw_backward(one, triple);
    assert_near(gw_as_float(one, gw_gradient(one, x)), 6 + 3, 0);
    assert_near(gw_as_float(other, gw_gradient(other, x)), 9, 0);
    assert_ok(gw_scope_end(one));
    assert_ok(gw_scope_end(other));
}

TEST(a_chain_of_a_hundred_thousand_ops_needs_no_deep_stack)
{
    gw_scope *step = begin_recording(scope);
    gw_value *x = gw_require_grad(step, DOUBLES(step, GW_SCALAR_SHAPE, 1));
    gw_value *y = x;
    for (int i = 0; i < 100000; i++)
        y = gw_add(step, y, x);
    gw_backward(step, y);
    assert_near(gw_as_float(step, gw_gradient(step, x)), 100001, 0);
    assert_ok(gw_scope_end(step));
}

TEST(each_misuse_of_backward_has_its_own_error)
{
    gw_value *x = gw_require_grad(scope, FLOATS(scope, GW_SHAPE(2), 1, 2));
    assert_fails(GW_ERR_INVALID, "record_gradients", gw_backward(trial, gw_sum(trial, x)));
    scope = begin_recording(scope);
    assert_fails(GW_ERR_INVALID, "got NULL", gw_backward(trial, NULL));
    assert_fails(GW_ERR_INVALID, "one number, not f32[2]", gw_backward(trial, x));
    assert_fails(GW_ERR_INVALID, "no leaf", gw_backward(trial, FLOATS(trial, GW_SHAPE(1), 1)));
    assert_fails(GW_ERR_INVALID, "not i64[1]",
                 gw_require_grad(trial, INTEGERS(trial, GW_SHAPE(1), 1)));
    gw_value *loss = gw_sum(scope, x);
    gw_backward(scope, loss);
    assert_fails(GW_ERR_INVALID, "sum: an earlier pass has freed", gw_backward(trial, loss));
    assert_fails(GW_ERR_INVALID, "only a leaf", gw_gradient(trial, loss));
    assert_ok(gw_scope_end(scope));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_derivative_matches_finite_differences),
        cmocka_unit_test(a_gradient_comes_back_through_a_cast_in_the_leafs_type),
        cmocka_unit_test(gradients_belong_to_their_context_and_add_up_over_losses),
        cmocka_unit_test(a_chain_of_a_hundred_thousand_ops_needs_no_deep_stack),
        cmocka_unit_test(each_misuse_of_backward_has_its_own_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
