#include "tests/support/check.h"
#include "tests/support/shell.h"

static gw_scope *begin_watching(gw_scope *parent)
{
    return gw_scope_nest(parent, &GW_SCOPE_OPTIONS(.record_gradients = true,
                                                   .detect_anomalies = true, .label = "model"));
}

/* Its value is fine at 0, where its gradient is 0 / 0. */
static __attribute__((noinline)) gw_value *unlucky_layer(gw_scope *parent, gw_value *x)
{
    gw_scope *scope = gw_scope_nest(parent, &GW_SCOPE_OPTIONS(.label = "100% \"%s\"\nlayer"));
    return gw_scope_return(scope, parent, gw_mul(scope, gw_sqrt(scope, x), gw_int(scope, 0)));
}

TEST(a_nan_in_backward_is_traced_to_its_op_and_the_code_that_called_it)
{
    gw_scope *step = begin_watching(scope);
    gw_backward(step, gw_sum(step, unlucky_layer(step, gw_relu(step, LEAF(step, 4, 0)))));
    assert_error(
        gw_scope_end(step), GW_ERR_INVALID,
        "backward through sqrt (op 2 of the forward pass, in model/100% \"%s\" layer, called at ");
    assert_contains(gw_last_error(), "): it gave the first NaN, in the gradient of argument 0");
    unsigned long address = strtoul(strrchr(gw_last_error(), '+'), NULL, 16);
    assert_int_equal(
        run("addr2line -f -e " BUILD_DIR "/tests/test_autograd_anomalies %lx", address), 0);
    assert_contains(last_output(), "unlucky_layer");

    step = begin_recording(scope);
    gw_value *x = LEAF(step, 4, 0);
    gw_backward(step, gw_sum(step, unlucky_layer(step, x)));
    assert_gradient(step, x, 0, NAN);
    assert_ok(gw_scope_end(step));
}

TEST(a_nan_in_forward_fails_the_op_that_makes_it_or_first_meets_it)
{
    scope = begin_watching(scope);
    gw_value *x = VECTOR(scope, 1, -1);
    const gw_status invalid = GW_ERR_INVALID;
    assert_fails(invalid, "log (op 2 of the forward pass, in model",
                 gw_log(trial, gw_tanh(trial, x)));
    assert_contains(gw_last_error(), "it gave the first NaN");
    assert_fails(invalid, "first to be given a NaN, in argument 1",
                 gw_add(trial, x, VECTOR(trial, NAN)));
    assert_fails(invalid, "pow_in_place (op 4", gw_pow_in_place(trial, x, gw_float(trial, 0.5)));
    gw_value *y = gw_tanh(scope, LEAF(scope, 1));
    assert_fails(invalid, "first to be given a NaN, in its gradient",
                 gw_backward_from(trial, GW_ARGS(y),
                                  &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(VECTOR(trial, NAN)))));
    gw_value *masked = gw_softmax(scope, LEAF(scope, 1, -INFINITY), 0);
    gw_backward(scope, gw_select(scope, masked, 0, 0));
    assert_ok(gw_scope_end(scope));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_nan_in_backward_is_traced_to_its_op_and_the_code_that_called_it),
        cmocka_unit_test(a_nan_in_forward_fails_the_op_that_makes_it_or_first_meets_it),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
