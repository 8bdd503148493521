#include "base/scope.h"
#include "tests/support/cluster.h"

#include <pthread.h>
#include <signal.h>

TEST(a_node_reaches_every_other_and_itself)
{
    const char *names[] = {"server0", "server1", "worker1", "worker0"};
    for (size_t i = 0; i < GW_COUNT_OF(names); i++)
        assert_string_equal(gw_as_string(scope, gw_call(scope, names[i], "name", GW_NO_ARGS)),
                            names[i]);
    assert_int_equal(gw_node_count(scope->node, GW_ROLE_SERVER), 2);
    assert_int_equal(gw_node_rank(scope->node), 0);
}

TEST(a_remark_after_a_functions_name_shows_in_errors_and_changes_nothing_else)
{
    assert_string_equal(gw_as_string(scope, gw_call(scope, "server0", "name#why", GW_NO_ARGS)),
                        "server0");
    assert_fails(GW_ERR_INVALID, "gw.relu#layer 3",
                 gw_call(trial, "server0", "gw.relu#layer 3", GW_NO_ARGS));
    assert_fails(GW_ERR_NOT_FOUND, "#name", gw_call(trial, "server0", "#name", GW_NO_ARGS));
    assert_error(gw_register(scope->node, "a#b", NULL, NULL), GW_ERR_INVALID, "remark");
}

TEST(every_kind_of_value_arrives_intact)
{
    gw_value *tensor = gw_cast(scope, FLOATS(scope, GW_SHAPE(1, 2), 1, 2), GW_U8);
    gw_value *map = gw_map(scope, GW_ARGS(gw_string(scope, "é"), gw_list(scope, GW_ARGS(tensor)),
                                          gw_int(scope, 5), gw_map(scope, GW_NO_ARGS)));
    gw_args back =
        gw_items(scope, CALL(scope, "server0", "all", gw_nil(scope), gw_bool(scope, true),
                             gw_int(scope, INT64_MIN), gw_float(scope, 0.1), gw_string(scope, ""),
                             gw_bytes(scope, "a\0b", 3), map));
    size_t length;
    assert_int_equal(back.count, 7);
    assert_int_equal(gw_kind_of(back.items[0]), GW_NIL);
    assert_true(gw_as_bool(scope, back.items[1]));
    assert_int_equal(gw_as_int(scope, back.items[2]), INT64_MIN);
    assert_near(gw_as_float(scope, back.items[3]), 0.1, 0);
    assert_string_equal(gw_as_string(scope, back.items[4]), "");
    assert_memory_equal(gw_as_bytes(scope, back.items[5], &length), "a\0b", 3);
    assert_int_equal(length, 3);
    assert_same(scope, gw_arg(scope, gw_items(scope, gw_get(scope, back.items[6], "é")), 0),
                tensor);
    assert_int_equal(gw_kind_of(gw_arg(scope, gw_items(scope, back.items[6]), 3)), GW_MAP);
    assert_int_equal(gw_kind_of(gw_call(scope, "server0", "echo", GW_NO_ARGS)), GW_NIL);
}

static gw_value *double_or_unpack(gw_scope *scope, gw_value *tensor, void *visits)
{
    ++*(int *)visits;
    return gw_kind_of(tensor) == GW_SPARSE ? gw_sparse_values(scope, tensor)
                                           : gw_add(scope, tensor, tensor);
}

TEST(dense_and_sparse_tensors_inside_containers_arrive_and_can_be_mapped_over)
{
    gw_value *rows = noise(scope, 1, GW_F32, GW_SHAPE(3, 5000));
    gw_value *indices = INTEGERS(scope, GW_SHAPE(3), 7, 0, 7);
    gw_value *pair = gw_list(scope, GW_ARGS(gw_sparse(scope, 8, indices, rows), rows));
    gw_value *back =
        CALL(scope, "server0", "echo",
             gw_map(scope, GW_ARGS(gw_string(scope, "pair"), pair, rows, gw_int(scope, 1))));
    gw_value *sparse = gw_arg(scope, gw_items(scope, gw_get(scope, back, "pair")), 0);
    assert_int_equal(gw_sparse_height(scope, sparse), 8);
    assert_same(scope, gw_sparse_indices(scope, sparse), indices);

    int visits = 0;
    gw_value *mapped = gw_map_tensors(scope, back, double_or_unpack, &visits);
    gw_args items = gw_items(scope, gw_get(scope, mapped, "pair"));
    assert_int_equal(visits, 2);
    assert_same(scope, gw_arg(scope, items, 0), rows);
    assert_same(scope, gw_arg(scope, items, 1), gw_add(scope, rows, rows));
    assert_same(scope, gw_arg(scope, gw_items(scope, mapped), 2), rows); /* a key */
}

TEST(tensors_of_sizes_around_every_boundary_arrive_intact)
{
    const int64_t sizes[] = {0, 1, 2047, 2048, 2049, 4096, 4097, 262143, 262144, 262145, 3000001};
    for (size_t i = 0; i < GW_COUNT_OF(sizes); i++) {
        gw_value *a = noise(scope, i, GW_F32, GW_SHAPE(sizes[i]));
        gw_value *b = noise(scope, i + 99, GW_F32, GW_SHAPE(sizes[i]));
        gw_args back = gw_items(scope, CALL(scope, "server1", "all", a, b));
        assert_same(scope, gw_arg(scope, back, 0), a);
        assert_same(scope, gw_arg(scope, back, 1), b);
    }
}

TEST(the_limits_of_a_message_hold_exactly_and_are_refused_before_sending)
{
    gw_value *deepest = gw_int(scope, 1);
    for (int i = 0; i < GW_MAX_NESTING; i++)
        deepest = gw_list(scope, GW_ARGS(deepest));
    assert_int_equal(gw_kind_of(CALL(scope, "server0", "echo", deepest)), GW_LIST);

    const size_t large = (size_t)64 << 20;
    gw_value *too_long = gw_bytes(scope, gw_scope_allocate(scope, large, 1), large);
    assert_fails(GW_ERR_LIMIT, "64 MiB", CALL(trial, "server0", "echo", too_long));
    gw_value *too_many = gw_nil(scope);
    for (int i = 0; i < 22; i++)
        too_many = gw_list(scope, GW_ARGS(too_many, too_many));
    assert_fails(GW_ERR_LIMIT, "elements", CALL(trial, "server0", "echo", too_many));
    assert_int_equal(gw_last_outcome(), GW_DID_NOT_RUN);
}

TEST(a_failed_call_says_what_where_and_whether_it_ran)
{
    assert_fails(GW_ERR_FAILED, "'relay' on server0: 'refuse' on server1: 100%s \"no\"",
                 CALL(trial, "server0", "relay", VIA(trial, "server1", "refuse"),
                      gw_string(trial, "100%s \"no\"")));
    assert_int_equal(gw_last_outcome(), GW_RAN_AND_FAILED);
    assert_fails(GW_ERR_NOT_FOUND, "'nothing' on server0: no function",
                 gw_call(trial, "server0", "nothing", GW_NO_ARGS));
    assert_int_equal(gw_last_outcome(), GW_DID_NOT_RUN);
    assert_fails(GW_ERR_NOT_FOUND, "no node named 'server7'; it has",
                 gw_call(trial, "server7", "echo", GW_NO_ARGS));
    assert_fails(GW_ERR_INVALID, "'gw.matmul' on server0: matmul: f32[2] and f32[3]",
                 CALL(trial, "server0", "gw.matmul", noise(trial, 1, GW_F32, GW_SHAPE(2)),
                      noise(trial, 1, GW_F32, GW_SHAPE(3))));
    assert_fails(GW_ERR_INVALID, "cannot be empty", gw_call(trial, "server0", NULL, GW_NO_ARGS));
    assert_true(answers(scope, "server0"));
}

TEST(a_futures_error_enters_only_the_scope_that_waits)
{
    gw_future *failing = gw_call_async(scope, "server0", "refuse", GW_ARGS(gw_string(scope, "no")));
    gw_future *misaddressed = gw_call_async(scope, "nobody", "echo", GW_NO_ARGS);
    gw_future *good = gw_call_async(scope, "server0", "echo", GW_ARGS(gw_int(scope, 4)));
    assert_eventually(gw_future_done(good));
    for (int twice = 0; twice < 2; twice++) {
        assert_fails(GW_ERR_FAILED, "server0: no", gw_wait(trial, failing));
        assert_fails(GW_ERR_NOT_FOUND, "nobody", gw_wait(trial, misaddressed));
        assert_int_equal(gw_as_int(scope, gw_wait(scope, good)), 4);
    }
}

TEST(a_scope_waits_for_the_calls_that_nobody_waited_for)
{
    int64_t before = gw_as_int(scope, gw_call(scope, "server1", "count", GW_NO_ARGS));
    gw_scope *burst = gw_scope_nest(scope, NULL);
    for (int i = 0; i < 500; i++)
        gw_call_async(burst, "server0", "relay", GW_ARGS(VIA(burst, "server1", "count")));
    assert_ok(gw_scope_end(burst));
    assert_int_equal(gw_as_int(scope, gw_call(scope, "server1", "count", GW_NO_ARGS)),
                     before + 501);
}

static void *count_wrong_answers(void *node)
{
    enum { BURST = 300 };
    gw_scope *scope = gw_scope_begin(node, NULL);
    gw_future *futures[BURST];
    int64_t base = (int64_t)(uintptr_t)&scope;
    bool is_right = true;
    for (int i = 0; i < BURST; i++)
        futures[i] = gw_call_async(scope, i % 2 ? "server0" : "worker0", "echo",
                                   GW_ARGS(gw_int(scope, base + i)));
    for (int i = 0; i < BURST; i++) {
        is_right &= gw_as_int(scope, gw_wait(scope, futures[i])) == base + i;
        is_right &=
            gw_as_int(scope, CALL(scope, "server1", "echo", gw_int(scope, base - i))) == base - i;
    }
    return gw_scope_end(scope) == GW_OK && is_right ? NULL : node;
}

TEST(many_threads_each_get_their_own_answers)
{
    pthread_t threads[8];
    for (size_t i = 0; i < GW_COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_wrong_answers, scope->node), 0);
    for (size_t i = 0; i < GW_COUNT_OF(threads); i++) {
        void *wrong;
        pthread_join(threads[i], &wrong);
        assert_null(wrong);
    }
}

TEST(nested_calls_far_past_the_serving_capacity_finish)
{
    gw_value *hops =
        CALL(scope, "server0", "bounce", gw_int(scope, 200), VIA(scope, "server0", "server1"));
    assert_int_equal(gw_as_int(scope, hops), 200);
}

TEST(a_deadline_ends_the_wait_and_is_inherited_and_the_late_reply_is_harmless)
{
    gw_value *gate = gw_call(scope, "server0", "next_gate", GW_NO_ARGS);
    gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 100));
    CALL(hurried, "server0", "gate", gate, gw_share(hurried, gate));
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "'gate' on server0: no reply came in time");
    assert_int_equal(gw_last_outcome(), GW_OUTCOME_UNKNOWN);
    gw_call(scope, "server0", "open_gate", GW_NO_ARGS);
    assert_eventually(is_drained(scope));

    const int64_t limits[] = {30000, GW_TIMEOUT_DEFAULT, GW_TIMEOUT_NONE};
    const int64_t most[] = {30002, 60002, INT64_MAX};
    for (size_t i = 0; i < GW_COUNT_OF(limits); i++) {
        gw_scope *limited = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = limits[i]));
        gw_value *left = CALL(limited, "server0", "relay", VIA(limited, "server1", "time_left"));
        assert_in_range(gw_as_int(limited, left), most[i] - 20000, most[i]);
        assert_ok(gw_scope_end(limited));
    }
    gw_scope *expired = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 0));
    gw_call(expired, "server0", "echo", GW_NO_ARGS);
    assert_error(gw_scope_end(expired), GW_ERR_TIMEOUT, "before the call began");
    assert_int_equal(gw_last_outcome(), GW_DID_NOT_RUN);
}

TEST(a_killed_node_fails_its_calls_by_name_and_can_come_back)
{
    command victim = add_peer(scope, "server", "victim");
    gw_scope *patient = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = GW_TIMEOUT_NONE));
    gw_future *direct = gw_call_async(patient, "victim", "gate", GW_ARGS(gw_int(patient, 1)));
    gw_future *relayed = gw_call_async(patient, "server1", "relay",
                                       GW_ARGS(VIA(patient, "victim", "gate"), gw_int(patient, 1)));
    assert_eventually(counter(scope, "server1", "pending_calls") == 1);
    kill_peer(&victim);
    assert_fails(GW_ERR_PEER_LOST, "'gate' on victim: victim is gone", gw_wait(trial, direct));
    assert_int_equal(gw_last_outcome(), GW_OUTCOME_UNKNOWN);
    assert_fails(GW_ERR_PEER_LOST, "victim is gone", gw_wait(trial, relayed));
    assert_fails(GW_ERR_PEER_LOST, "Connection refused",
                 gw_call(trial, "victim", "echo", GW_NO_ARGS));
    assert_int_equal(gw_last_outcome(), GW_DID_NOT_RUN);
    assert_ok(gw_scope_end(patient));

    victim = add_peer(scope, "server", "victim");
    assert_string_equal(
        gw_as_string(scope, CALL(scope, "server1", "relay", VIA(scope, "victim", "name"))),
        "victim");
    kill_peer(&victim);
}

TEST(a_barrier_holds_until_the_last_member_and_names_who_is_missing)
{
    gw_value *members =
        gw_list(scope, GW_ARGS(VIA(scope, "worker0", "server0"), gw_string(scope, "server1")));
    gw_future *early = gw_call_async(scope, "server0", "barrier", GW_ARGS(members));
    gw_future *also_early = gw_call_async(scope, "server1", "barrier", GW_ARGS(members));
    sleep_ms(200);
    assert_false(gw_future_done(early) || gw_future_done(also_early));
    gw_barrier(scope, members);
    gw_wait(scope, early);
    gw_wait(scope, also_early);

    gw_future *other_worker = gw_call_async(scope, "worker1", "barrier", GW_ARGS(gw_nil(scope)));
    gw_barrier(scope, gw_nil(scope));
    gw_wait(scope, other_worker);

    gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 1500));
    gw_barrier(hurried, gw_nil(hurried));
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "before worker1 did");
    assert_fails(GW_ERR_INVALID, "not one of",
                 gw_barrier(trial, gw_list(trial, GW_ARGS(gw_string(trial, "server0")))));

    command victim = add_peer(scope, "tool", "victim");
    early = gw_call_async(scope, "server0", "barrier",
                          GW_ARGS(gw_list(scope, GW_ARGS(VIA(scope, "server0", "victim")))));
    kill_peer(&victim);
    assert_fails(GW_ERR_PEER_LOST, "victim is gone", gw_wait(trial, early));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_reaches_every_other_and_itself),
        cmocka_unit_test(a_remark_after_a_functions_name_shows_in_errors_and_changes_nothing_else),
        cmocka_unit_test(every_kind_of_value_arrives_intact),
        cmocka_unit_test(dense_and_sparse_tensors_inside_containers_arrive_and_can_be_mapped_over),
        cmocka_unit_test(tensors_of_sizes_around_every_boundary_arrive_intact),
        cmocka_unit_test(the_limits_of_a_message_hold_exactly_and_are_refused_before_sending),
        cmocka_unit_test(a_failed_call_says_what_where_and_whether_it_ran),
        cmocka_unit_test(a_futures_error_enters_only_the_scope_that_waits),
        cmocka_unit_test(a_scope_waits_for_the_calls_that_nobody_waited_for),
        cmocka_unit_test(many_threads_each_get_their_own_answers),
        cmocka_unit_test(nested_calls_far_past_the_serving_capacity_finish),
        cmocka_unit_test(a_deadline_ends_the_wait_and_is_inherited_and_the_late_reply_is_harmless),
        cmocka_unit_test(a_killed_node_fails_its_calls_by_name_and_can_come_back),
        cmocka_unit_test(a_barrier_holds_until_the_last_member_and_names_who_is_missing),
    };
    return run_on_cluster(tests);
}
