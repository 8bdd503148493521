/* Ops on references. */
#include "tests/support/cluster.h"

static gw_value *put(gw_scope *scope, const char *node, gw_value *tensor)
{
    return gw_remote(scope, node, "leaf", GW_ARGS(tensor));
}

DRAINING_TEST(an_op_runs_on_the_owner_of_its_first_reference_and_gradients_flow_back)
{
    scope = begin_recording(scope);
    gw_value *x = LEAF(scope, 2, 3);
    gw_value *a = put(scope, "server0", VECTOR(scope, 5, 7));
    gw_value *b = gw_parameter(
        scope, "b", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 1, 2), .server = "server1"));
    gw_value *first = gw_mul(scope, x, a);
    gw_value *second = gw_mul(scope, b, first);
    assert_string_equal(gw_owner(scope, first), "server0");
    assert_string_equal(gw_owner(scope, second), "server1");
    assert_same(scope, gw_fetch(scope, second), VECTOR(scope, 10, 42));
    gw_args pieces = gw_items(scope, gw_split(scope, second, 0, 1));
    assert_int_equal(pieces.count, 2);
    gw_backward(scope, gw_sum(scope, gw_cat(scope, 0, pieces)));
    assert_gradient(scope, x, 5, 14);
    assert_gradient(scope, a, 2, 6);
    assert_gradient(scope, b, 10, 21);
    assert_ok(gw_scope_end(scope));
}

DRAINING_TEST(an_ops_error_shows_at_the_fetch_of_any_later_result)
{
    gw_value *a = put(scope, "server0", VECTOR(scope, 5, 7));
    gw_value *later = gw_relu(scope, gw_add(scope, a, VECTOR(scope, 1, 2, 3)));
    assert_fails(GW_ERR_INVALID, "add: f64[2] and f64[3] do not broadcast", gw_fetch(trial, later));
    assert_fails(GW_ERR_INVALID, "add_in_place: expected a tensor, got a reference",
                 gw_add_in_place(trial, a, gw_int(trial, 1)));
    assert_fails(GW_ERR_INVALID, "got a reference", gw_add_in_place(trial, VECTOR(trial, 1, 2), a));
    assert_fails(GW_ERR_INVALID, "NULL", gw_add(trial, a, NULL));
}

DRAINING_TEST(more_ops_than_a_node_has_threads_can_wait_for_one_value)
{
    enum { OPS = 1500 };
    gw_value *gate = gw_call(scope, "server0", "next_gate", GW_NO_ARGS);
    gw_value *x = gw_remote(scope, "server0", "gate", GW_ARGS(gate, VECTOR(scope, 0)));
    for (int i = 0; i < OPS; i++)
        x = gw_add(scope, x, gw_int(scope, 1));
    gw_call(scope, "server0", "open_gate", GW_NO_ARGS);
    assert_same(scope, gw_fetch(scope, x), VECTOR(scope, OPS));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_op_runs_on_the_owner_of_its_first_reference_and_gradients_flow_back),
        cmocka_unit_test(an_ops_error_shows_at_the_fetch_of_any_later_result),
        cmocka_unit_test(more_ops_than_a_node_has_threads_can_wait_for_one_value),
    };
    return run_on_cluster(tests);
}
