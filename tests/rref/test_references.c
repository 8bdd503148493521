#include "tests/support/cluster.h"

static gw_value *number_on(gw_scope *scope, const char *owner, int64_t number)
{
    return gw_remote(scope, owner, "echo", GW_ARGS(gw_int(scope, number)));
}

static int64_t fetch_number(gw_scope *scope, gw_value *reference)
{
    return gw_as_int(scope, gw_fetch(scope, reference));
}

DRAINING_TEST(many_references_keep_their_own_values)
{
    gw_value *references[200];
    for (int i = 0; i < 200; i++)
        references[i] = number_on(scope, i % 2 ? "server0" : "worker0", i);
    for (int i = 0; i < 200; i++)
        assert_int_equal(fetch_number(scope, references[i]), i);
    assert_string_equal(gw_owner(scope, references[1]), "server0");
    assert_int_equal(counter(scope, "server0", "owned_values"), 100);
}

DRAINING_TEST(a_reference_comes_back_and_can_be_passed_on_before_its_value_exists)
{
    gw_value *gate = gw_call(scope, "server0", "next_gate", GW_NO_ARGS);
    gw_value *later = gw_remote(scope, "server0", "gate", GW_ARGS(gate, gw_int(scope, 42)));
    gw_future *readers[100] = {gw_call_async(scope, "server0", "fetch", GW_ARGS(later)),
                               gw_call_async(scope, "server1", "fetch", GW_ARGS(later))};
    for (size_t i = 2; i < GW_COUNT_OF(readers); i++)
        readers[i] = gw_fetch_async(scope, later);
    gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 100));
    gw_fetch(hurried, later);
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "server0");
    gw_call(scope, "server0", "open_gate", GW_NO_ARGS);
    for (size_t i = 0; i < GW_COUNT_OF(readers); i++)
        assert_int_equal(gw_as_int(scope, gw_wait(scope, readers[i])), 42);
}

DRAINING_TEST(an_owner_shares_as_an_argument_or_a_result)
{
    gw_value *mine = gw_share(scope, gw_int(scope, 1));
    assert_int_equal(gw_as_int(scope, CALL(scope, "server0", "fetch", mine)), 1);
    assert_int_equal(fetch_number(scope, CALL(scope, "server0", "echo", mine)), 1);
    assert_int_equal(fetch_number(scope, CALL(scope, "server0", "share", gw_int(scope, 2))), 2);
}

DRAINING_TEST(a_value_survives_its_sender_letting_go_at_once)
{
    for (int i = 0; i < 50; i++) {
        gw_scope *sender = gw_scope_nest(scope, NULL);
        CALL(sender, "worker1", "relay", VIA(sender, "server1", "keep"),
             number_on(sender, "server0", i));
        assert_ok(gw_scope_end(sender));
        assert_int_equal(gw_as_int(scope, gw_call(scope, "server1", "fetch_kept", GW_NO_ARGS)), i);
    }
    assert_eventually(counter(scope, "server0", "owned_values") == 1);
    CALL(scope, "server1", "keep", gw_nil(scope));
}

DRAINING_TEST(a_function_returns_a_reference_to_a_third_node)
{
    gw_value *reference =
        CALL(scope, "server0", "remote", VIA(scope, "server1", "echo"), gw_int(scope, 5));
    assert_string_equal(gw_owner(scope, reference), "server1");
    assert_int_equal(fetch_number(scope, reference), 5);
}

DRAINING_TEST(a_remote_value_holds_references_of_its_own)
{
    gw_value *outer =
        gw_remote(scope, "server0", "all",
                  GW_ARGS(number_on(scope, "server1", 1), number_on(scope, "worker0", 2)));
    gw_args inner = gw_items(scope, gw_fetch(scope, outer));
    assert_int_equal(fetch_number(scope, gw_arg(scope, inner, 0)), 1);
    assert_int_equal(fetch_number(scope, gw_arg(scope, inner, 1)), 2);
}

DRAINING_TEST(a_failed_creation_shows_in_every_fetch)
{
    for (int is_local = 0; is_local < 2; is_local++) {
        const char *owner = is_local ? "worker0" : "server0";
        gw_value *failed = gw_remote(scope, owner, "refuse", GW_ARGS(gw_string(scope, "no way")));
        gw_value *unknown = gw_remote(scope, owner, "nothing", GW_ARGS(failed));
        assert_fails(GW_ERR_FAILED, "'refuse' was to create it: no way", gw_fetch(trial, failed));
        assert_fails(GW_ERR_FAILED, "no way", CALL(trial, "server1", "fetch", failed));
        assert_fails(GW_ERR_NOT_FOUND, "'nothing' was to create it", gw_fetch(trial, unknown));
    }
    assert_fails(GW_ERR_INVALID, "expected a reference", gw_fetch(trial, gw_int(trial, 1)));
}

DRAINING_TEST(a_dead_holders_values_are_freed_and_a_dead_owners_are_an_error)
{
    command victim = add_peer(scope, "tool", "victim");
    gw_scope *sender = gw_scope_nest(scope, NULL);
    CALL(sender, "victim", "keep", number_on(sender, "server0", 1));
    assert_ok(gw_scope_end(sender));
    gw_value *orphan = number_on(scope, "victim", 2);
    assert_int_equal(counter(scope, "server0", "owned_values"), 1);
    kill_peer(&victim);
    assert_eventually(counter(scope, "server0", "owned_values") == 0);
    assert_fails(GW_ERR_PEER_LOST, "victim is gone", gw_fetch(trial, orphan));
    assert_fails(GW_ERR_PEER_LOST, "victim is gone", CALL(trial, "server0", "fetch", orphan));
}

DRAINING_TEST(only_the_owner_reads_a_value_in_place)
{
    gw_value *tensor = noise(scope, 1, GW_F32, GW_SHAPE(1000));
    gw_value *mine = gw_share(scope, tensor);
    assert_ptr_equal(gw_tensor_data(scope, gw_local(scope, mine), GW_F32),
                     gw_tensor_data(scope, tensor, GW_F32));
    gw_value *theirs = number_on(scope, "server0", 4);
    assert_int_equal(gw_as_int(scope, CALL(scope, "server0", "local", theirs)), 4);
    assert_fails(GW_ERR_INVALID, "the value is on server0", gw_local(trial, theirs));
    assert_fails(GW_ERR_INVALID, "the value is on worker0", CALL(trial, "server1", "local", mine));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_references_keep_their_own_values),
        cmocka_unit_test(a_reference_comes_back_and_can_be_passed_on_before_its_value_exists),
        cmocka_unit_test(an_owner_shares_as_an_argument_or_a_result),
        cmocka_unit_test(a_value_survives_its_sender_letting_go_at_once),
        cmocka_unit_test(a_function_returns_a_reference_to_a_third_node),
        cmocka_unit_test(a_remote_value_holds_references_of_its_own),
        cmocka_unit_test(a_failed_creation_shows_in_every_fetch),
        cmocka_unit_test(a_dead_holders_values_are_freed_and_a_dead_owners_are_an_error),
        cmocka_unit_test(only_the_owner_reads_a_value_in_place),
    };
    return run_on_cluster(tests);
}
