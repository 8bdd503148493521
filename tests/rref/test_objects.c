#include "tests/support/cluster.h"

static int64_t add(gw_scope *scope, gw_value *tally, int64_t number)
{
    return gw_as_int(scope, gw_call_method(scope, tally, "add", GW_ARGS(gw_int(scope, number))));
}

DRAINING_TEST(methods_run_on_the_owner_in_all_three_styles_and_keep_their_state)
{
    gw_value *ten = gw_int(scope, 10);
    gw_value *tallies[] = {
        CALL(scope, "server0", "tally", ten),
        CALL(scope, "worker0", "tally", ten),
        gw_remote(scope, "server0", "tally", GW_ARGS(ten)),
        gw_remote(scope, "server1", "relay", GW_ARGS(VIA(scope, "server0", "tally"), ten)),
    };
    for (size_t i = 0; i < GW_COUNT_OF(tallies); i++) {
        gw_value *tally = tallies[i];
        assert_int_equal(add(scope, tally, 1), 11);
        gw_future *later = gw_call_method_async(scope, tally, "add", GW_ARGS(ten));
        assert_int_equal(gw_as_int(scope, gw_wait(scope, later)), 21);
        gw_value *kept = gw_remote_method(scope, tally, "add", GW_ARGS(ten));
        assert_int_equal(gw_as_int(scope, gw_fetch(scope, kept)), 31);
        gw_value *by_another =
            CALL(scope, "worker1", "method", tally, gw_string(scope, "add"), ten);
        assert_int_equal(gw_as_int(scope, by_another), 41);
    }
    assert_int_equal(ask(scope, "server0", "tallies"), 3);
}

DRAINING_TEST(an_object_ends_with_its_last_holder)
{
    assert_int_equal(ask(scope, "server0", "tallies"), 0);
    gw_scope *brief = gw_scope_nest(scope, NULL);
    CALL(brief, "server1", "keep", CALL(brief, "server0", "tally", gw_int(brief, 0)));
    assert_ok(gw_scope_end(brief));
    assert_eventually(counter(scope, "worker0", "references") == 0);
    assert_int_equal(ask(scope, "server0", "tallies"), 1);
    CALL(scope, "server1", "keep", gw_nil(scope));
    assert_eventually(ask(scope, "server0", "tallies") == 0);
}

DRAINING_TEST(mistakes_with_objects_are_named)
{
    gw_value *tally = CALL(scope, "server0", "tally", gw_int(scope, 0));
    gw_value *number = gw_remote(scope, "server0", "echo", GW_ARGS(gw_int(scope, 0)));
    gw_value *stillborn = gw_remote(scope, "server0", "tally", GW_NO_ARGS);
    assert_fails(GW_ERR_NOT_FOUND, "no method 'take'",
                 gw_call_method(trial, tally, "take", GW_NO_ARGS));
    assert_fails(GW_ERR_FAILED, "'refuse' on server0: no",
                 gw_call_method(trial, tally, "refuse", GW_ARGS(gw_string(trial, "no"))));
    assert_fails(GW_ERR_INVALID, "an integer, which is not an object", add(trial, number, 1));
    assert_fails(GW_ERR_INVALID, "'tally' was to create it", add(trial, stillborn, 1));
    assert_fails(GW_ERR_INVALID, "cannot be fetched", gw_fetch(trial, tally));
    assert_fails(GW_ERR_INVALID, "cannot be fetched", CALL(trial, "server0", "local", tally));
    assert_int_equal(add(scope, tally, 1), 1);
    assert_eventually(ask(scope, "server0", "tallies") == 1);
}

/* The node's own thread fails the call, so ThreadSanitizer sees whether it had its name by then. */
DRAINING_TEST(a_method_that_times_out_unattended_is_named)
{
    gw_value *tally = CALL(scope, "server0", "tally", gw_int(scope, 0));
    gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 100));
    gw_future *late = gw_call_method_async(hurried, tally, "gate", GW_ARGS(gw_int(scope, 1)));
    sleep_ms(500);
    assert_fails(GW_ERR_TIMEOUT, "'gate' on server0", gw_wait(trial, late));
    assert_ok(gw_scope_end(hurried));
    gw_call(scope, "server0", "open_gate", GW_NO_ARGS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(methods_run_on_the_owner_in_all_three_styles_and_keep_their_state),
        cmocka_unit_test(an_object_ends_with_its_last_holder),
        cmocka_unit_test(mistakes_with_objects_are_named),
        cmocka_unit_test(a_method_that_times_out_unattended_is_named),
    };
    return run_on_cluster(tests);
}
