/* A node that is short of room makes its callers wait. */
#include "base/scope.h"
#include "tests/support/cluster.h"

#include <pthread.h>

enum { BUDGET = 4 << 20, MEBIBYTE_OF_FLOATS = 1 << 18 };

static gw_node *server;
static atomic_int running, most_running;

static gw_value *occupy(gw_scope *scope, gw_args args, void *unused)
{
    (void)scope, (void)args, (void)unused;
    int now = ++running;
    for (int most = most_running;
         now > most && !atomic_compare_exchange_weak(&most_running, &most, now);)
        continue;
    sleep_ms(10);
    running--;
    return NULL;
}

/* (depth, ballast): calls the other node's "descend_with", and so on down. */
static gw_value *descend_with(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    int64_t depth = gw_as_int(scope, gw_arg(scope, args, 0));
    return depth ? CALL(scope, gw_caller(scope)->name, "descend_with", gw_int(scope, depth - 1),
                        gw_arg(scope, args, 1))
                 : NULL;
}

static int start(void **state)
{
    enter_sandbox();
    server = joined(&GW_NODE_OPTIONS(.role = GW_ROLE_SERVER, .budget_bytes = BUDGET));
    *state = joined(&GW_NODE_OPTIONS(.join = gw_node_address(server)));
    gw_register(server, "occupy", occupy, NULL);
    gw_register(server, "descend_with", descend_with, NULL);
    return (int)gw_register(*state, "descend_with", descend_with, NULL);
}

static int stop(void **state)
{
    return gw_node_close(*state) != GW_OK || gw_node_close(server) != GW_OK;
}

static gw_value *mebibytes(gw_scope *scope, int64_t count)
{
    return gw_zeros(scope, GW_F32, GW_SHAPE(count * MEBIBYTE_OF_FLOATS));
}

static int most_at_once(gw_scope *scope, gw_value *argument, int calls)
{
    gw_scope *flood = gw_scope_nest(scope, NULL);
    gw_future *futures[64];
    most_running = 0;
    for (int i = 0; i < calls; i++)
        futures[i] = gw_call_async(flood, "server0", "occupy", GW_ARGS(argument));
    gw_wait_all(flood, (gw_futures){(size_t)calls, futures});
    assert_ok(gw_scope_end(flood));
    assert_int_equal(counter(scope, "server0", "admitted_requests"), 0);
    return most_running;
}

TEST(no_more_run_than_the_budget_and_one_oversize_request_hold)
{
    assert_in_range(most_at_once(scope, mebibytes(scope, 1), 64), 1, 5);
    assert_int_equal(most_at_once(scope, mebibytes(scope, 5), 8), 1);
}

TEST(a_call_that_finds_no_room_in_time_did_not_run_and_small_ones_still_pass)
{
    gw_value *large = mebibytes(scope, 5);
    gw_future *hog = gw_call_async(scope, "server0", "compute", GW_ARGS(large));
    int64_t runs = ask(scope, "server0", "count");
    gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 300));
    CALL(hurried, "server0", "count", large);
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT,
                 "'count' on server0: it was not sent, for want of room");
    assert_int_equal(gw_last_outcome(), GW_DID_NOT_RUN);
    gw_cancel(hog);
    assert_int_equal(gw_as_int(scope, CALL(scope, "server0", "count", large)), runs + 1);
    assert_eventually(counter(scope, "server0", "admitted_requests") +
                          counter(scope, "server0", "waiting_callers") ==
                      0);
}

TEST(a_reply_never_waits_for_the_budget)
{
    gw_value *large = mebibytes(scope, 20);
    gw_value *mine = gw_share(scope, large);
    gw_future *hog = gw_call_async(scope, "server0", "compute", GW_ARGS(large));
    assert_same(scope, CALL(scope, "server0", "fetch", mine), large);
    gw_cancel(hog);
}

TEST(nested_calls_draw_on_the_reserve_and_past_it_fail_instead_of_deadlocking)
{
    gw_value *ballast = mebibytes(scope, 1);
    CALL(scope, "server0", "descend_with", gw_int(scope, 24), ballast);
    assert_fails(GW_ERR_LIMIT, "its budget and its reserve are taken",
                 CALL(trial, "server0", "descend_with", gw_int(trial, 100), ballast));
    assert_eventually(counter(scope, "server0", "admitted_requests") == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_more_run_than_the_budget_and_one_oversize_request_hold),
        cmocka_unit_test(a_call_that_finds_no_room_in_time_did_not_run_and_small_ones_still_pass),
        cmocka_unit_test(a_reply_never_waits_for_the_budget),
        cmocka_unit_test(nested_calls_draw_on_the_reserve_and_past_it_fail_instead_of_deadlocking),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
