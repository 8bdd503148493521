/* How views, changes in place, and the engine's features meet calls. */
#include "tests/support/cluster.h"

DRAINING_TEST(a_view_of_any_type_arrives_as_a_tensor_of_its_own)
{
    gw_value *numbers = gw_view(scope, gw_arange(scope, GW_I64, 0, 40000, 1), GW_SHAPE(200, 200));
    for (gw_dtype dtype = GW_F32; dtype <= GW_BOOLEAN; dtype++) {
        gw_value *x = gw_cast(scope, numbers, dtype);
        gw_value *views[] = {gw_t(scope, x), gw_select(scope, x, 0, 3),
                             gw_diagonal(scope, x, 1, 0, 1)};
        for (size_t i = 0; i < GW_COUNT_OF(views); i++)
            assert_same(scope, CALL(scope, "server0", "echo", views[i]), views[i]);
    }
}

DRAINING_TEST(a_change_in_place_reaches_no_copy_that_was_sent_or_pulled)
{
    gw_value *x = gw_ones(scope, GW_F32, GW_SHAPE(8 << 20));
    gw_future *far = gw_call_async(scope, "server0", "gw.mean", GW_ARGS(x));
    gw_value *near = CALL(scope, "worker0", "echo", x);
    gw_assign(scope, x, gw_int(scope, 2));
    assert_near(gw_as_float(scope, gw_wait(scope, far)), 1, 0);
    assert_near(gw_as_float(scope, gw_mean(scope, near)), 1, 0);

    gw_value *kept =
        gw_parameter(scope, "kept", &GW_PARAMETER_OPTIONS(.init = x, .server = "worker0"));
    gw_assign(scope, x, gw_int(scope, 3));
    gw_assign(scope, gw_fetch(scope, kept), gw_int(scope, 4));
    assert_near(gw_as_float(scope, gw_mean(scope, gw_fetch(scope, kept))), 2, 0);
}

static gw_value *spread_out(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_value *x = gw_clone(scope, gw_arg(scope, args, 0));
    gw_value *column = gw_select(scope, x, 1, 0);
    gw_mul_in_place(scope, x,
                    CALL(scope, "server0", "gw.softmax", gw_t(scope, x), gw_int(scope, 0)));
    gw_value *far = gw_remote(scope, "server1", "gw.tanh", GW_ARGS(column));
    return gw_add_in_place(scope, CALL(scope, "server0", "gw.cat", gw_int(scope, 0), far, column),
                           gw_sum(scope, x));
}

DRAINING_TEST(the_gradient_check_passes_views_and_changes_that_cross_calls)
{
    gw_check_gradients(scope, spread_out, GW_ARGS(noise(scope, 1, GW_F64, GW_SHAPE(2, 2))), NULL,
                       NULL);
}

DRAINING_TEST(a_graph_is_retained_on_every_node_or_freed_on_every_node)
{
    scope = begin_recording(scope);
    gw_value *x = LEAF(scope, 3);
    gw_value *square = CALL(scope, "server0", "relay", VIA(scope, "server1", "gw.mul"), x, x);
    for (int i = 0; i < 20; i++)
        gw_backward_from(scope, GW_ARGS(square), &GW_BACKWARD_OPTIONS(.retain_graph = i < 19));
    assert_gradient(scope, x, 120);
    assert_fails(GW_ERR_INVALID, "on server1): an earlier pass", gw_backward(trial, square));
    assert_ok(gw_scope_end(scope));
}

DRAINING_TEST(a_sparse_gradient_crosses_a_call_and_steps_a_parameter)
{
    scope = begin_recording(scope);
    gw_optimizer *sgd = gw_optimizer_create(scope, &GW_SGD(.learning_rate = 1));
    gw_value *table = gw_require_grad(scope, gw_zeros(scope, GW_F64, GW_SHAPE(3, 1)));
    gw_value *kept =
        gw_parameter(scope, "table", &GW_PARAMETER_OPTIONS(.init = table, .optimizer = sgd));
    gw_value *ids = INTEGERS(scope, GW_SHAPE(2), 2, 2);
    for (size_t i = 0; i < 3; i++)
        gw_backward(
            scope, gw_sum(scope, CALL(scope, i % 2 ? "server0" : "server1", "gw.embedding",
                                      i ? kept : table, ids, gw_nil(scope), gw_bool(scope, true))));
    assert_same(scope, gw_sparse_indices(scope, gw_gradient(scope, table)), ids);
    assert_int_equal(gw_kind_of(gw_gradient(scope, kept)), GW_SPARSE);
    gw_scope *quiet = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.no_grad = true));
    gw_optimizer_step(quiet, sgd);
    assert_ok(gw_scope_end(quiet));
    assert_same(scope, gw_fetch(scope, kept), DOUBLES(scope, GW_SHAPE(3, 1), 0, 0, -4));
    assert_ok(gw_scope_end(scope));
}

static gw_value *send_away(gw_scope *scope, gw_value *x, void *unused)
{
    (void)unused;
    return gw_remote(scope, "server1", "echo", GW_ARGS(x));
}

static gw_value *bring_back(gw_scope *scope, gw_value *reference, void *unused)
{
    (void)unused;
    return gw_fetch(scope, reference);
}

DRAINING_TEST(saved_tensors_can_wait_on_another_node)
{
    gw_scope *step = begin_recording(scope);
    gw_hook_saved(step, send_away, bring_back, NULL);
    gw_value *x = LEAF(step, 3);
    gw_value *square = gw_mul(step, x, x);
    assert_eventually(counter(scope, "server1", "owned_values") == 2);
    gw_backward(step, square);
    assert_gradient(step, x, 6);
    assert_eventually(counter(scope, "server1", "owned_values") == 0);
    assert_ok(gw_scope_end(step));
}

DRAINING_TEST(calls_under_no_grad_carry_no_context)
{
    gw_scope *step = begin_recording(scope);
    gw_scope *quiet = gw_scope_nest(step, &GW_SCOPE_OPTIONS(.no_grad = true));
    gw_value *x = LEAF(step, 3);
    gw_value *square = gw_scope_return(quiet, step, CALL(quiet, "server0", "gw.mul", x, x));
    assert_int_equal(counter(scope, "server0", "contexts"), 0);
    gw_backward(step, gw_mul(step, square, x));
    assert_gradient(step, x, 9);
    assert_ok(gw_scope_end(step));
}

DRAINING_TEST(meta_tensors_cross_calls_and_tangents_do_not)
{
    gw_scope *plan =
        gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.meta = true, .record_gradients = true));
    gw_value *x = gw_require_grad(plan, gw_empty(plan, GW_F32, GW_SHAPE(1 << 16, 1 << 15)));
    gw_value *rows = CALL(plan, "server0", "gw.sum", x, gw_int(plan, 1));
    assert_string_equal(gw_format(plan, rows), "meta f32[65536]");
    gw_backward(plan, gw_sum(plan, rows));
    assert_string_equal(gw_format(plan, gw_gradient(plan, x)), "meta f32[65536, 32768]");
    gw_scope_return(plan, scope, rows);
    gw_value *real =
        gw_parameter(scope, "real",
                     &GW_PARAMETER_OPTIONS(.init = gw_zeros(scope, GW_F32, GW_SHAPE(1 << 16)),
                                           .optimizer = gw_optimizer_create(scope, &GW_SGD())));
    assert_fails(GW_ERR_INVALID, "has no elements", gw_push(trial, real, rows));
    assert_fails(GW_ERR_INVALID, "meta f32[65536], must be finite f32 or f64",
                 gw_parameter(trial, "unreal", &GW_PARAMETER_OPTIONS(.init = rows)));

    gw_value *dual = gw_dual(scope, VECTOR(scope, 1), VECTOR(scope, 1));
    assert_fails(GW_ERR_INVALID, "has a tangent, which cannot be sent",
                 CALL(trial, "server0", "echo", dual));
    assert_same(scope, CALL(scope, "server0", "echo", gw_detach(scope, dual)), dual);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_view_of_any_type_arrives_as_a_tensor_of_its_own),
        cmocka_unit_test(a_change_in_place_reaches_no_copy_that_was_sent_or_pulled),
        cmocka_unit_test(the_gradient_check_passes_views_and_changes_that_cross_calls),
        cmocka_unit_test(a_graph_is_retained_on_every_node_or_freed_on_every_node),
        cmocka_unit_test(a_sparse_gradient_crosses_a_call_and_steps_a_parameter),
        cmocka_unit_test(saved_tensors_can_wait_on_another_node),
        cmocka_unit_test(calls_under_no_grad_carry_no_context),
        cmocka_unit_test(meta_tensors_cross_calls_and_tangents_do_not),
    };
    return run_on_cluster(tests);
}
