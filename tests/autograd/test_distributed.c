#include "base/dict.h"
#include "tests/support/cluster.h"

static const char *const nodes[] = {"worker0", "worker1", "server0", "server1"};

enum { X, W1, B1, W2, B2, W3, TENSORS };

static gw_value *labels(gw_scope *scope)
{
    return INTEGERS(scope, GW_SHAPE(4), 0, 2, 1, 2);
}

static gw_value *local_network(gw_scope *scope, gw_value *const *t, const void *unused)
{
    (void)unused;
    gw_value *hidden = gw_relu(scope, gw_linear(scope, t[X], t[W1], t[B1]));
    hidden = gw_relu(scope, gw_linear(scope, hidden, t[W2], t[B2]));
    return gw_cross_entropy(scope, gw_matmul(scope, hidden, t[W3]), labels(scope));
}

TEST(a_network_over_four_processes_matches_one_process_and_finite_differences)
{
    gw_scope *step = begin_recording(scope);
    const gw_shape shapes[TENSORS] = {GW_SHAPE(4, 5), GW_SHAPE(6, 5), GW_SHAPE(6),
                                      GW_SHAPE(7, 6), GW_SHAPE(7),    GW_SHAPE(7, 3)};
    gw_value *local[TENSORS];
    for (size_t i = 0; i < TENSORS; i++)
        local[i] = gw_require_grad(step, noise(step, i, GW_F64, shapes[i]));
    gw_backward(step, local_network(step, local, NULL));

    /* Every way of holding weights: here, as a parameter, and behind a plain reference. */
    gw_value *spread[TENSORS] = {
        [X] = gw_require_grad(step, local[X]),
        [W1] =
            gw_parameter(step, "w1", &GW_PARAMETER_OPTIONS(.init = local[W1], .server = "server0")),
        [B1] =
            gw_parameter(step, "b1", &GW_PARAMETER_OPTIONS(.init = local[B1], .server = "server1")),
        [W2] = gw_remote(step, "server1", "leaf", GW_ARGS(local[W2])),
        [B2] = gw_remote(step, "worker1", "leaf", GW_ARGS(local[B2])),
        [W3] = gw_parameter(step, "w3", &GW_PARAMETER_OPTIONS(.init = local[W3])),
    };
    gw_value *hidden = CALL(step, "server0", "gw.linear", spread[X], spread[W1], spread[B1]);
    hidden = gw_remote(step, "worker1", "gw.relu", GW_ARGS(hidden));
    hidden = CALL(step, "server0", "relay", VIA(step, "server1", "gw.linear"), hidden, spread[W2],
                  spread[B2]);
    gw_value *logits = gw_matmul(step, gw_relu(step, hidden), gw_fetch(step, spread[W3]));
    gw_backward(step, gw_cross_entropy(step, logits, labels(step)));

    for (size_t i = 0; i < TENSORS; i++) {
        gw_value *expected = gw_gradient(step, local[i]);
        assert_same(step, gw_gradient(step, spread[i]), expected);
        assert_close(step, expected,
                     finite_differences(step, local_network, NULL, (gw_args){TENSORS, local}, i),
                     1e-7);
        assert_true(gw_as_float(step, gw_sum(step, gw_mul(step, expected, expected))) > 1e-4);
    }
    assert_ok(gw_scope_end(step));
    assert_eventually(is_drained(scope));
}

static size_t draw(uint64_t *state, size_t choices)
{
    ++*state;
    return gw_hash(GW_KEY_OF(*state)) % choices;
}

static gw_value *run_somewhere(gw_scope *step, uint64_t *random, const char *op, gw_value *a,
                               gw_value *b)
{
    const char *first = nodes[draw(random, 4)];
    const char *second = nodes[draw(random, 4)];
    switch (draw(random, 4)) {
    case 0:
        return gw_remote(step, first, op, GW_ARGS(a, b));
    case 1:
        return CALL(step, first, "relay", VIA(step, second, op), a, b);
    case 2: /* also starts a call that nobody waits for */
        gw_call_async(step, second, op, GW_ARGS(b, a));
        return CALL(step, first, op, a, b);
    default:
        return CALL(step, first, op, a, b);
    }
}

TEST(random_graphs_with_unused_results_and_calls_in_flight_match_one_process)
{
    enum { LEAVES = 3, VALUES = 14 };
    for (uint64_t seed = 0; seed < 60; seed++) {
        uint64_t random = seed << 32;
        gw_scope *step = begin_recording(scope);
        gw_value *local[VALUES];
        gw_value *spread[VALUES];
        for (size_t i = 0; i < LEAVES; i++) {
            gw_value *start = noise(step, seed + i, GW_F64, GW_SHAPE(3));
            local[i] = gw_require_grad(step, start);
            spread[i] = gw_remote(step, nodes[draw(&random, 4)], "leaf", GW_ARGS(start));
        }
        for (size_t i = LEAVES; i < VALUES; i++) {
            size_t a = draw(&random, i);
            size_t b = draw(&random, i);
            bool adds = draw(&random, 2);
            local[i] = (adds ? gw_add : gw_mul)(step, local[a], local[b]);
            spread[i] =
                run_somewhere(step, &random, adds ? "gw.add" : "gw.mul", spread[a], spread[b]);
        }
        gw_backward(step, CALL(step, "worker0", "gw.sum", spread[VALUES - 1]));
        gw_backward(step, gw_sum(step, local[VALUES - 1]));
        for (size_t i = 0; i < LEAVES; i++) {
            gw_value *expected = gw_gradient(step, local[i]);
            gw_value *actual = gw_gradient(step, spread[i]);
            assert_int_equal(gw_kind_of(actual), gw_kind_of(expected));
            if (gw_kind_of(expected) != GW_NIL)
                assert_close(step, actual, expected, 1e-12);
        }
        assert_ok(gw_scope_end(step));
    }
    assert_eventually(is_drained(scope));
}

TEST(only_the_results_that_feed_the_loss_count)
{
    gw_scope *step = begin_recording(scope);
    gw_value *x = gw_require_grad(step, DOUBLES(step, GW_SHAPE(2), 3, -4));
    gw_value *gate = gw_call(step, "server1", "next_gate", GW_NO_ARGS);
    gw_future *held_up = gw_call_async(step, "server1", "gate", GW_ARGS(gate, x));
    gw_args results = gw_items(step, CALL(step, "server0", "several", x));
    gw_backward(step,
                gw_sum(step, gw_add(step, gw_arg(step, results, 0), gw_arg(step, results, 2))));
    assert_false(gw_future_done(held_up));
    assert_same(step, gw_gradient(step, x), DOUBLES(step, GW_SHAPE(2), 6, -8));

    gw_call(step, "server1", "open_gate", GW_NO_ARGS);
    gw_backward(step, gw_sum(step, gw_add(step, gw_arg(step, results, 1), gw_wait(step, held_up))));
    assert_same(step, gw_gradient(step, x), DOUBLES(step, GW_SHAPE(2), 6 + 3, -8 + 3));
    assert_ok(gw_scope_end(step));
    assert_eventually(is_drained(scope));
}

TEST(a_failure_two_hops_away_names_its_node_and_op)
{
    gw_scope *step = begin_recording(scope);
    gw_value *x = gw_require_grad(step, DOUBLES(step, GW_SHAPE(1), 3));
    gw_backward(step, CALL(step, "server0", "relay", VIA(step, "server1", "spent_square"), x));
    assert_error(gw_scope_end(step), GW_ERR_INVALID,
                 "on server1: backward through mul (reached by worker0 > 'relay' on server0 > "
                 "'spent_square' on server1): an earlier");
    assert_eventually(is_drained(scope));
}

TEST(a_death_fails_the_pass_that_needs_the_node_but_not_one_that_retried_elsewhere)
{
    command victim = add_peer(scope, "tool", "victim");
    gw_scope *parent = scope;
    scope = begin_recording(parent);
    gw_value *x = gw_require_grad(scope, DOUBLES(scope, GW_SHAPE(1), 3));
    gw_value *lost = CALL(scope, "victim", "gw.mul", x, x);
    kill_peer(&victim);
    assert_fails(GW_ERR_PEER_LOST, "victim is gone", gw_backward(trial, lost));
    gw_backward(scope, CALL(scope, "server0", "gw.mul", x, x));
    assert_near(gw_as_float(scope, gw_gradient(scope, x)), 6, 0);
    assert_ok(gw_scope_end(scope));
    assert_eventually(is_drained(parent));
}

TEST(a_death_behind_another_node_fails_no_pass_that_does_not_need_it)
{
    command victim = add_peer(scope, "tool", "victim");
    gw_scope *step = begin_recording(scope);
    gw_value *x = gw_require_grad(step, DOUBLES(step, GW_SHAPE(1), 3));
    CALL(step, "server0", "relay", VIA(step, "victim", "gw.mul"), x, x);
    kill_peer(&victim);
    assert_eventually(!answers_via(scope, "server0", "victim"));
    gw_backward(step, CALL(step, "server0", "gw.mul", x, x));
    assert_near(gw_as_float(step, gw_gradient(step, x)), 6, 0);
    assert_ok(gw_scope_end(step));
    assert_eventually(is_drained(scope));
}

TEST(a_context_goes_when_its_opener_dies)
{
    command victim = add_peer(scope, "tool", "victim");
    gw_call_async(scope, "victim", "hold_context",
                  GW_ARGS(gw_string(scope, "server1"), DOUBLES(scope, GW_SHAPE(1), 3)));
    assert_eventually(counter(scope, "server1", "contexts") == 1);
    kill_peer(&victim);
    assert_eventually(is_drained(scope));
}

TEST(a_share_outlives_the_node_that_brought_it_and_goes_with_its_opener)
{
    command victim = add_peer(scope, "tool", "victim");
    gw_scope *step = begin_recording(scope);
    gw_value *leaf = gw_remote(scope, "server1", "leaf", GW_ARGS(DOUBLES(scope, GW_SHAPE(1), 3)));
    gw_value *square = CALL(step, "victim", "remote", VIA(step, "server1", "gw.mul"), leaf, leaf);
    gw_fetch(scope, square);
    /* Two nodes behind the victim that have each called the other. */
    CALL(step, "victim", "relay", VIA(step, "server0", "bounce"), gw_int(step, 2),
         VIA(step, "server0", "worker1"));
    kill_peer(&victim);
    assert_eventually(!answers_via(scope, "server1", "victim"));
    gw_backward(step, gw_fetch(step, square));
    assert_near(gw_as_float(step, gw_gradient(step, leaf)), 6, 0);
    assert_ok(gw_scope_end(step));
    const char *behind[] = {"server0", "server1", "worker1"};
    for (size_t i = 0; i < GW_COUNT_OF(behind); i++)
        assert_eventually(counter(scope, behind[i], "contexts") == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_network_over_four_processes_matches_one_process_and_finite_differences),
        cmocka_unit_test(random_graphs_with_unused_results_and_calls_in_flight_match_one_process),
        cmocka_unit_test(only_the_results_that_feed_the_loss_count),
        cmocka_unit_test(a_failure_two_hops_away_names_its_node_and_op),
        cmocka_unit_test(
            a_death_fails_the_pass_that_needs_the_node_but_not_one_that_retried_elsewhere),
        cmocka_unit_test(a_death_behind_another_node_fails_no_pass_that_does_not_need_it),
        cmocka_unit_test(a_context_goes_when_its_opener_dies),
        cmocka_unit_test(a_share_outlives_the_node_that_brought_it_and_goes_with_its_opener),
    };
    return run_on_cluster(tests);
}
