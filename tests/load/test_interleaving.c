/* A large transfer does not hold up the small calls between the same two nodes. */
#include "base/scope.h"
#include "tests/support/footprint.h"
#include "tests/support/job.h"
#include "tests/support/pattern.h"

enum { GIB = 1 << 30, SLOWEST_MS = 50, FEWEST_CALLS = 10, REPEATS = 12 };

static gw_scope *enter_with_partner(void)
{
    require_memory_mib(2560);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    add_twin(scope, gw_node_address(scope->node), "partner");
    return scope;
}

/* Returns how many. */
static int make_small_calls_during(gw_scope *scope, gw_future *transfer)
{
    gw_time start = gw_now();
    double slowest = 0;
    int calls = 0;
    for (; !gw_future_done(transfer); calls++, sleep_ms(1)) {
        gw_time asked = gw_now();
        assert_int_equal(gw_as_int(scope, CALL(scope, "partner", "echo", gw_int(scope, 7))), 7);
        slowest = fmax(slowest, milliseconds_since(asked));
    }
    print_message("the slowest of %d calls took %.1f ms, during a transfer of %.0f ms\n", calls,
                  slowest, milliseconds_since(start));
    assert_true(slowest < SLOWEST_MS);
    return calls;
}

static void small_calls_are_quick_while_a_gibibyte_goes_out(void **state)
{
    (void)state;
    gw_scope *scope = enter_with_partner();
    gw_scope *making = gw_scope_nest(scope, NULL);
    gw_future *upload =
        gw_call_async(scope, "partner", "intact_bytes", GW_ARGS(make_pattern(making, GIB)));
    assert_ok(gw_scope_end(making)); /* so that the link has to free the tensor as well */
    assert_true(make_small_calls_during(scope, upload) >= FEWEST_CALLS);
    assert_int_equal(gw_as_int(scope, gw_wait(scope, upload)), GIB);
    leave_job();
}

static void small_calls_are_quick_while_a_gibibyte_comes_in(void **state)
{
    (void)state;
    gw_scope *scope = enter_with_partner();
    gw_value *reference = CALL(scope, "partner", "share_pattern", gw_int(scope, GIB));
    gw_future *download = gw_fetch_async(scope, reference);
    assert_true(make_small_calls_during(scope, download) >= FEWEST_CALLS);
    assert_int_equal(intact_bytes(scope, gw_wait(scope, download)), GIB);
    leave_job();
}

/* Into memory that it has used before, the receiver keeps up, so the sender never has to wait. */
static void small_calls_are_quick_while_a_sender_has_no_pause(void **state)
{
    (void)state;
    gw_scope *scope = enter_with_partner();
    gw_value *pattern = make_pattern(scope, GIB / 2);
    gw_value *reference = CALL(scope, "partner", "share_pattern", gw_int(scope, GIB / 2));
    int calls = 0;
    for (int i = 0; i < REPEATS; i++) {
        gw_scope *round = gw_scope_nest(scope, NULL);
        gw_future *transfer =
            i % 2 ? gw_fetch_async(round, reference)
                  : gw_call_async(round, "partner", "intact_bytes", GW_ARGS(pattern));
        calls += make_small_calls_during(round, transfer);
        gw_wait(round, transfer);
        assert_ok(gw_scope_end(round));
    }
    assert_true(calls >= REPEATS * FEWEST_CALLS);
    leave_job();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], register_pattern_functions);
    const struct CMUnitTest tests[] = {
        job_test(small_calls_are_quick_while_a_gibibyte_goes_out),
        job_test(small_calls_are_quick_while_a_gibibyte_comes_in),
        job_test(small_calls_are_quick_while_a_sender_has_no_pause),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
