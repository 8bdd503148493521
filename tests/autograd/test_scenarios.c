/* What users of PyTorch's distributed autograd rely on. Unused results, retained graphs, deaths and
 * random graphs are in test_distributed.c and test_across_nodes.c. */
#include "autograd/context.h"
#include "tests/support/cluster.h"
#include "tests/support/training.h"

static const char *const nodes[] = {"worker0", "worker1", "server0", "server1"};

/* Recorded, and afterwards nothing may be left on any node. */
#define SCENARIO(name)                                                                             \
    static void name##_recorded(gw_scope *scope);                                                  \
    DRAINING_TEST(name)                                                                            \
    {                                                                                              \
        gw_scope *step = begin_recording(scope);                                                   \
        name##_recorded(step);                                                                     \
        assert_ok(gw_scope_end(step));                                                             \
    }                                                                                              \
    static void name##_recorded(gw_scope *scope)

static gw_id id_on(gw_scope *scope, const char *node)
{
    return gw_id_from(scope, gw_items(scope, gw_call(scope, node, "context_id", GW_NO_ARGS)));
}

DRAINING_TEST(contexts_have_ids_of_their_own_and_a_child_shares_its_parents)
{
    gw_id ids[12];
    for (size_t i = 0; i < GW_COUNT_OF(ids); i++) {
        ids[i] = id_on(scope, nodes[i % 4]);
        for (size_t k = 0; k < i; k++)
            assert_memory_not_equal(&ids[i], &ids[k], sizeof(gw_id));
    }
    gw_scope *outer = begin_recording(scope);
    gw_scope *inner = begin_recording(outer);
    gw_id there = id_on(inner, "server0");
    assert_memory_equal(&there, &((gw_context *)outer->context)->id, sizeof there);
    assert_ok(gw_scope_end(inner));
    assert_ok(gw_scope_end(outer));
}

DRAINING_TEST(a_closed_unknown_or_missing_context_is_an_error)
{
    gw_value *x = LEAF(scope, 3);
    assert_fails(GW_ERR_INVALID, "no autograd context", gw_backward(trial, x));
    assert_fails(GW_ERR_INVALID, "no autograd context", gw_gradient(trial, x));
    gw_scope *step = begin_recording(scope);
    gw_value *closed = gw_keep_in(scope, gw_call(step, "server0", "context_id", GW_NO_ARGS));
    gw_value *square = gw_scope_return(step, scope, CALL(step, "server0", "gw.mul", x, x));
    assert_eventually(counter(scope, "server0", "contexts") == 0);
    step = begin_recording(scope);
    gw_backward(step, square);
    assert_error(gw_scope_end(step), GW_ERR_INVALID, "depends on no leaf");

    gw_value *one = gw_int(scope, 1);
    gw_value *contexts[] = {closed, LIST(scope, one, gw_int(scope, 1 << 30))};
    for (size_t i = 0; i < GW_COUNT_OF(contexts); i++)
        assert_fails(GW_ERR_CLOSED, "a context that has closed",
                     CALL(trial, "server0", "gw.backward", contexts[i], contexts[i],
                          gw_list(trial, GW_NO_ARGS),
                          LIST(trial, one, VECTOR(trial, 1), gw_int(trial, 0)),
                          gw_bool(trial, false)));
}

DRAINING_TEST(one_op_there_here_or_with_no_call_leaves_its_gradients_in_the_context)
{
    gw_value *a = LEAF(scope, 2, 3);
    gw_value *b = LEAF(scope, 5, 7);
    const char *places[] = {"server0", "worker0", NULL};
    for (size_t i = 0; i < GW_COUNT_OF(places); i++) {
        gw_scope *step = begin_recording(scope);
        assert_int_equal(gw_kind_of(gw_gradient(step, a)), GW_NIL);
        gw_backward(step, gw_sum(step, places[i] ? CALL(step, places[i], "gw.mul", a, b)
                                                 : gw_mul(step, a, b)));
        assert_gradient(step, a, 5, 7);
        assert_gradient(step, b, 2, 3);
        assert_ok(gw_scope_end(step));
    }
}

static gw_value *product(gw_scope *scope, const char *node, gw_value *a, gw_value *b)
{
    return node ? CALL(scope, node, "gw.matmul", a, b) : gw_matmul(scope, a, b);
}

SCENARIO(many_round_trips_with_reused_inputs_and_several_losses_match_one_process)
{
    gw_value *leaves[2][3];
    for (size_t spread = 0; spread < 2; spread++) {
        gw_value *a = leaves[spread][0] =
            gw_require_grad(scope, noise(scope, 1, GW_F64, GW_SHAPE(2, 3)));
        gw_value *b = leaves[spread][1] =
            gw_require_grad(scope, noise(scope, 2, GW_F64, GW_SHAPE(3, 5)));
        gw_value *c = leaves[spread][2] =
            gw_require_grad(scope, noise(scope, 3, GW_F64, GW_SHAPE(5, 3)));
        gw_value *losses[6];
        gw_value *x = a;
        for (size_t i = 0; i < GW_COUNT_OF(losses); i++) {
            x = product(scope, spread ? nodes[i % 4] : NULL, x, i % 2 ? c : b);
            losses[i] = gw_sum(scope, x);
        }
        gw_backward_from(scope, (gw_args){GW_COUNT_OF(losses), losses}, NULL);
    }
    for (size_t i = 0; i < 3; i++)
        assert_close(scope, gw_gradient(scope, leaves[1][i]), gw_gradient(scope, leaves[0][i]),
                     1e-13);
}

SCENARIO(a_part_of_one_of_several_results_can_feed_the_loss)
{
    gw_value *x = LEAF(scope, 3, 4, 5);
    gw_args results = gw_items(scope, CALL(scope, "server0", "several", x));
    gw_backward(scope, gw_select(scope, gw_arg(scope, results, 0), 0, 1));
    assert_gradient(scope, x, 0, 8, 0);
}

SCENARIO(a_whole_result_that_is_never_used_holds_nothing_up)
{
    gw_value *x = LEAF(scope, 3);
    gw_value *idle = LEAF(scope, 4);
    CALL(scope, "server0", "relay", VIA(scope, "server1", "gw.mul"), x, idle);
    gw_backward(scope, gw_mul(scope, x, x));
    assert_gradient(scope, x, 6);
    assert_int_equal(gw_kind_of(gw_gradient(scope, idle)), GW_NIL);
}

SCENARIO(only_inputs_that_ask_for_a_gradient_get_an_edge)
{
    const gw_tape *tape = &((gw_context *)scope->context)->tape;
    gw_value *x = LEAF(scope, 3);
    gw_value *constant = VECTOR(scope, 4);
    CALL(scope, "server0", "gw.mul", constant, constant);
    assert_int_equal(tape->entries.count + tape->sent.count, 0);
    gw_backward(scope, CALL(scope, "server0", "gw.mul", constant, x));
    assert_int_equal(tape->sent.count, 1);
    assert_gradient(scope, x, 4);
    assert_fails(GW_ERR_INVALID, "only a leaf keeps its gradient", gw_gradient(trial, constant));
}

SCENARIO(the_context_follows_calls_onward_and_back_to_the_caller)
{
    gw_value *x = LEAF(scope, 3);
    gw_backward(scope, CALL(scope, "server0", "relay", VIA(scope, "server1", "relay"),
                            VIA(scope, "worker0", "relay"), VIA(scope, "server0", "gw.mul"), x, x));
    assert_gradient(scope, x, 6);
}

SCENARIO(a_gradient_lands_on_the_owner_of_a_reference)
{
    gw_value *near = gw_remote(scope, "server0", "leaf", GW_ARGS(VECTOR(scope, 3)));
    gw_value *far = gw_remote(scope, "worker1", "leaf", GW_ARGS(VECTOR(scope, 4)));
    gw_backward(scope, CALL(scope, "server0", "gw.mul", near, far));
    gw_value *keep = gw_bool(scope, false);
    assert_same(scope, CALL(scope, "server0", "gw.gradient", near, keep), VECTOR(scope, 4));
    assert_same(scope, CALL(scope, "worker1", "gw.gradient", far, keep), VECTOR(scope, 3));
    assert_fails(GW_ERR_INVALID, "is on worker1", CALL(trial, "server0", "gw.gradient", far, keep));
}

SCENARIO(backward_starts_from_a_reference_as_its_owner_or_as_a_user)
{
    gw_value *x = LEAF(scope, 3);
    gw_backward(scope, gw_share(scope, gw_mul(scope, x, x)));
    assert_gradient(scope, x, 6);
    gw_backward(scope, gw_remote(scope, "server0", "gw.mul", GW_ARGS(x, x)));
    assert_gradient(scope, x, 12);
    assert_fails(GW_ERR_INVALID, "expected a tensor, got a string",
                 gw_backward(trial, gw_remote(trial, "server0", "name", GW_NO_ARGS)));
}

SCENARIO(a_remote_table_gets_the_sparse_sum_of_two_passes)
{
    gw_value *first = noise(scope, 1, GW_F64, GW_SHAPE(10, 3));
    gw_value *tables[] = {gw_require_grad(scope, first),
                          gw_remote(scope, "server0", "leaf", GW_ARGS(first))};
    gw_value *indices = INTEGERS(scope, GW_SHAPE(6), 1, 2, 4, 2, 2, 9);
    for (size_t i = 0; i < 4; i++)
        gw_backward(
            scope, gw_sum(scope, gw_embedding_bag(scope, tables[i % 2], indices,
                                                  INTEGERS(scope, GW_SHAPE(2), 0, 4),
                                                  noise(scope, 2, GW_F64, GW_SHAPE(6)), GW_SUM,
                                                  &GW_EMBEDDING_OPTIONS(.sparse_gradient = true))));
    gw_value *remote = gw_coalesce(scope, gw_gradient(scope, tables[1]));
    assert_same(scope, gw_sparse_indices(scope, remote), INTEGERS(scope, GW_SHAPE(4), 1, 2, 4, 9));
    assert_close(scope, gw_to_dense(scope, remote),
                 gw_to_dense(scope, gw_gradient(scope, tables[0])), 1e-15);
}

SCENARIO(a_context_reaches_nodes_by_nested_calls_with_no_tensors_and_then_goes)
{
    CALL(scope, "server0", "relay", VIA(scope, "server1", "relay"), VIA(scope, "worker1", "name"));
    for (size_t i = 0; i < GW_COUNT_OF(nodes); i++)
        assert_int_equal(counter(scope, nodes[i], "contexts"), 1);
}

static void a_context_goes_although_the_first_words_of_its_end_are_lost(void **state)
{
    (void)state;
    const char *names[] = {"opener", "middle", "end"};
    gw_node *first = joined(NULL);
    gw_node *faulty[GW_COUNT_OF(names)];
    for (size_t i = 0; i < GW_COUNT_OF(names); i++)
        faulty[i] = joined(&GW_NODE_OPTIONS(.join = gw_node_address(first), .name = names[i],
                                            .faults = "drop gw.context.close first=3"));
    gw_scope *scope = gw_scope_begin(faulty[0], NULL);
    gw_scope *step = begin_recording(scope);
    CALL(step, "middle", "relay", VIA(step, "end", "echo"), LEAF(step, 3));
    assert_int_equal(counter(scope, "end", "contexts"), 1);
    assert_ok(gw_scope_end(step));
    for (size_t i = 0; i < GW_COUNT_OF(names); i++)
        assert_eventually(counter(scope, names[i], "contexts") == 0);
    assert_ok(gw_scope_end(scope));
    for (size_t i = 0; i < GW_COUNT_OF(names); i++)
        assert_ok(gw_node_close(faulty[i]));
    assert_ok(gw_node_close(first));
}

SCENARIO(each_kind_of_wrong_root_has_its_own_error)
{
    assert_fails(GW_ERR_INVALID, "there are no roots", gw_backward_from(trial, GW_NO_ARGS, NULL));
    assert_fails(GW_ERR_INVALID, "must be one number, not f64[2]",
                 gw_backward(trial, LEAF(trial, 1, 2)));
    assert_fails(GW_ERR_INVALID, "depends on no leaf",
                 gw_backward(trial, CALL(trial, "server0", "echo", VECTOR(trial, 1))));
}

SCENARIO(a_failure_far_away_names_its_node_op_and_calls_and_the_others_give_up)
{
    enum { SLOW_STEPS = 2000 };
    gw_value *x = LEAF(scope, 3);
    gw_value *slow = CALL(scope, "worker1", "sluggish", x, gw_int(scope, SLOW_STEPS));
    gw_scope *part = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.label = "decoder"));
    gw_value *doomed = gw_scope_return(
        part, scope, CALL(part, "server0", "relay", VIA(part, "server1", "brittle"), x));
    assert_fails(GW_ERR_FAILED,
                 "on server1: backward through glass (reached by worker0 in decoder > 'relay' on "
                 "server0 > 'brittle' on server1): it broke",
                 gw_backward(trial, gw_add(trial, slow, doomed)));
    assert_eventually(counter(scope, "worker1", "tasks") == 0);
    assert_in_range(ask(scope, "worker1", "slow_steps_taken"), 0, SLOW_STEPS - 1);
}

SCENARIO(a_long_chain_of_calls_keeps_its_two_ends)
{
    gw_row args = {.scope = scope};
    for (size_t i = 0; i < 20; i++)
        gw_row_extend(&args, GW_ARGS(VIA(scope, nodes[i % 4], i < 19 ? "relay" : "brittle")));
    gw_row_add(&args, LEAF(scope, 3));
    gw_value *doomed = gw_call(scope, "server0", "relay", gw_row_args(&args));
    assert_fails(GW_ERR_FAILED, "'relay' on server0 > 'brittle' on server1): it broke",
                 gw_backward(trial, doomed));
    assert_contains(gw_last_error(), "(reached by worker0 > 'relay' on server0 > ");
}

SCENARIO(anomalies_are_detected_in_the_functions_that_a_scope_calls)
{
    gw_value *x = LEAF(scope, 0);
    gw_scope *careful = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.detect_anomalies = true));
    gw_backward(careful, CALL(careful, "server0", "relay", VIA(careful, "server1", "steep"), x));
    assert_error(
        gw_scope_end(careful), GW_ERR_INVALID,
        "on server1: backward through sqrt (op 1 of the forward pass, in cliff, reached by "
        "worker0 > 'relay' on server0 > 'steep' on server1, called at ");
    assert_contains(gw_last_error(), "it gave the first NaN");

    careful = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.detect_anomalies = true, .no_grad = true));
    CALL(careful, "server0", "steep", VECTOR(careful, -1));
    assert_error(gw_scope_end(careful), GW_ERR_INVALID,
                 "'steep' on server0: sqrt (op 1 of the forward");
    assert_true(isnan(gw_as_float(scope, CALL(scope, "server0", "steep", VECTOR(scope, -1)))));
}

DRAINING_TEST(dozens_of_passes_through_one_tensor_each_keep_their_own_gradients)
{
    gw_value *ones = VECTOR(scope, 1, 1);
    gw_value *shared[] = {gw_remote(scope, "server0", "leaf", GW_ARGS(ones)),
                          gw_parameter(scope, "busy", &GW_PARAMETER_OPTIONS(.init = ones))};
    gw_future *passes[64];
    for (size_t i = 0; i < GW_COUNT_OF(passes); i++)
        passes[i] = gw_call_async(scope, nodes[i % 4], "own_gradient",
                                  GW_ARGS(shared[i / 4 % 2], gw_int(scope, (int64_t)i)));
    for (size_t i = 0; i < GW_COUNT_OF(passes); i++)
        assert_same(scope, gw_wait(scope, passes[i]), VECTOR(scope, (double)i, (double)i));
}

DRAINING_TEST(a_server_that_holds_every_reply_gives_each_trainer_the_same_average)
{
    for (int round = 0; round < 20; round++) {
        gw_future *replies[GW_COUNT_OF(nodes)];
        for (size_t i = 0; i < GW_COUNT_OF(nodes); i++)
            replies[i] = gw_call_async(scope, nodes[i], "relay",
                                       GW_ARGS(VIA(scope, "server0", "average"), gw_int(scope, 4),
                                               VECTOR(scope, (double)i, round)));
        for (size_t i = 0; i < GW_COUNT_OF(nodes); i++)
            assert_same(scope, gw_wait(scope, replies[i]), VECTOR(scope, 1.5, round));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contexts_have_ids_of_their_own_and_a_child_shares_its_parents),
        cmocka_unit_test(a_closed_unknown_or_missing_context_is_an_error),
        cmocka_unit_test(one_op_there_here_or_with_no_call_leaves_its_gradients_in_the_context),
        cmocka_unit_test(many_round_trips_with_reused_inputs_and_several_losses_match_one_process),
        cmocka_unit_test(a_part_of_one_of_several_results_can_feed_the_loss),
        cmocka_unit_test(a_whole_result_that_is_never_used_holds_nothing_up),
        cmocka_unit_test(only_inputs_that_ask_for_a_gradient_get_an_edge),
        cmocka_unit_test(the_context_follows_calls_onward_and_back_to_the_caller),
        cmocka_unit_test(a_gradient_lands_on_the_owner_of_a_reference),
        cmocka_unit_test(backward_starts_from_a_reference_as_its_owner_or_as_a_user),
        cmocka_unit_test(a_remote_table_gets_the_sparse_sum_of_two_passes),
        cmocka_unit_test(a_context_reaches_nodes_by_nested_calls_with_no_tensors_and_then_goes),
        cmocka_unit_test(a_context_goes_although_the_first_words_of_its_end_are_lost),
        cmocka_unit_test(each_kind_of_wrong_root_has_its_own_error),
        cmocka_unit_test(a_failure_far_away_names_its_node_op_and_calls_and_the_others_give_up),
        cmocka_unit_test(a_long_chain_of_calls_keeps_its_two_ends),
        cmocka_unit_test(anomalies_are_detected_in_the_functions_that_a_scope_calls),
        cmocka_unit_test(dozens_of_passes_through_one_tensor_each_keep_their_own_gradients),
        cmocka_unit_test(a_server_that_holds_every_reply_gives_each_trainer_the_same_average),
    };
    return run_on_cluster(tests);
}
